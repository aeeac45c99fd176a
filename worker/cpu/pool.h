// The compute threads of one worker. The thread that creates the pool is its thread 0.
#pragma once

#include "common/base/error.h"
#include "common/tensor/layout.h"

#include <stdint.h>

typedef struct Pool Pool;

// Runs on every thread of the pool while it computes; `thread` is below pool_threads().
typedef void (*PoolTask)(void *context, int64_t task, int thread);

// The cores that fall to one of a host's `local_size` workers: at least 1.
int pool_default_threads(int local_size);

// Pins the threads to this worker's share of the cores that the process may use. `threads` may be
// 0 for the default. `local_size` workers may use the same cores, and this is number `local_rank`
// of them. Threads that the caller starts later inherit its pinning, until pool_free undoes it.
Pool *pool_create(int threads, int local_rank, int local_size, Error *error);
void pool_free(Pool *pool);
// Gives the thread that created the pool its own share of the cores, as at first, or all of them.
void pool_pin_caller(const Pool *pool, bool pinned);

int pool_threads(const Pool *pool);

// This worker's part of `count` tasks, if the host's workers divided them.
Range pool_local_share(const Pool *pool, int64_t count);

// Runs tasks 0 to count - 1, each once, and returns when all are done. Subnormals are flushed to
// zero meanwhile. It allocates nothing, and wakes no thread for a single task.
void pool_run(Pool *pool, int64_t count, PoolTask task, void *context);
