// The tensors and programs that one worker holds, by handle, within its memory limit. Every worker
// has the same handles, types and layouts. Nothing here communicates.
#pragma once

#include "worker/execute/executable.h"
#include "worker/worker.h"

// This worker's part of a tensor.
typedef struct {
    Type type;
    Layout layout;
    void *data;
    int64_t bytes;
    uint64_t written_in_step; // the latest step that had it as an output
    int written_as_output;
} Shard;

typedef struct {
    Executable *executable;
    int *updated_inputs; // for each output, as program_updated_input
    void **inputs;       // the buffers of the step under way
    void **outputs;
} Loaded;

typedef struct {
    Cluster *cluster;
    Recorder *recorder;
    Executor *executor;
    int64_t memory_limit;
    int64_t tensor_bytes;
    uint64_t steps;
    GHashTable *shards;
    GHashTable *programs;
} Store;

// Borrows the cluster, the pool and the recorder.
Store *store_create(Cluster *cluster, Pool *pool, Recorder *recorder, int64_t memory_limit);
void store_free(Store *store);
StoreStatus store_status(const Store *store);

// The contents are undefined. The shard counts against the limit until shard_free, or until it is
// given to store_keep and then dropped or replaced.
Shard *shard_create(Store *store, Type type, Layout layout, Error *error);
void shard_free(Store *store, Shard *shard);
void store_keep(Store *store, Handle handle, Shard *shard);

// The elements that this worker holds, and a view of them.
Box shard_box(const Store *store, const Shard *shard);
View shard_view(const Store *store, const Shard *shard);

// Generates the program's kernels and reserves its memory.
bool store_load(Store *store, Handle handle, const char *program_text, Error *error);

// NULL, with an error, if the handle names no such thing.
Shard *store_shard(const Store *store, Handle handle, Error *error);
Loaded *store_program(const Store *store, Handle handle, Error *error);

// Does nothing if the handle names nothing.
void store_drop(Store *store, Handle handle);
