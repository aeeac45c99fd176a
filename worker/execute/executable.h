// A compiled program, made ready to run on this worker.
#pragma once

#include "common/ir/ir.h"
#include "worker/collectives/cluster.h"
#include "worker/cpu/pool.h"
#include "worker/execute/recorder.h"

// What all of a worker's programs share: its threads, its kernels and its working memory.
typedef struct Executor Executor;
typedef struct Executable Executable;

// Borrows all three. Call it, and all below, on the thread that made the pool.
Executor *executor_create(Cluster *cluster, Pool *pool, Recorder *recorder);
void executor_free(Executor *executor);
int executor_threads(const Executor *executor);
int executor_kernels(const Executor *executor);

// The working memory that the executor would hold after loading `program`, or now if that is NULL.
int64_t executor_bytes(const Executor *executor, const Program *program);

// Gives up the working memory that is beyond what the programs still loaded need.
void executor_shrink(Executor *executor, int64_t private_bytes);

// Takes the program, even if it fails. Does not communicate, and reserves all that a step needs.
Executable *executable_create(Executor *executor, Program *program, Error *error);
void executable_free(Executable *executable);
const Program *executable_program(const Executable *executable);

// Runs one step, together with every other worker; all return the same. Each buffer holds this
// worker's shard of a port, as layout_view describes it. Constant inputs must be the same in
// every step.
bool executable_run(Executable *executable, void *const *inputs, void *const *outputs,
                    Error *error);
