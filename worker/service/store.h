// The tensors and programs that one worker holds, by handle, within its memory limit. Every worker
// has the same handles, types and layouts, but for what the master has made alone. Nothing here
// communicates.
#pragma once

#include "worker/execute/pause.h"
#include "worker/worker.h"

typedef struct Loan Loan;

// What the other workers have of one of the master's tensors; see solo.h.
typedef enum {
    COPIES_CURRENT,
    COPIES_OLD,
    COPIES_NONE,
} Copies;

// This worker's part of a tensor.
typedef struct {
    Type type;
    Layout layout;
    void *data; // in the device's memory
    int64_t bytes;
    uint64_t written_in_step; // the latest step that had it as an output
    int written_as_output;
    Loan *loan; // NULL unless its data has been lent since it was last written
    Copies copies;
    Handle solo_maker; // the program that wrote it last, if the copies are not current
} Shard;

typedef struct {
    Executable *executable;
    int *updated_inputs; // for each output, as program_updated_input
    void **inputs;       // the buffers of the step under way
    void **outputs;
    bool is_solo; // on the master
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
    GQueue retired;     // of Shard: recent results that were dropped, for the next step's results
    Tensor *spare;      // during workers_put_spare, if shards lie in the host's memory
    GHashTable *pauses; // from a step's number to its Pause
} Store;

// Borrows the cluster, the pool and the recorder. NULL if the device cannot be used.
Store *store_create(Cluster *cluster, Pool *pool, Recorder *recorder, const WorkerOptions *options,
                    Error *error);
void store_free(Store *store);
StoreStatus store_status(const Store *store);

// The contents are undefined. The shard counts against the limit until shard_free, or until it is
// given to store_keep and then dropped or replaced.
Shard *shard_create(Store *store, Type type, Layout layout, Error *error);
void shard_free(Store *store, Shard *shard);
void store_keep(Store *store, Handle handle, Shard *shard);

// Fresh pages cost more than a light step, so a dropped result's memory is kept for the next
// step's. This lets it go, as anything does that would need more memory.
void store_release_retired(Store *store);

// The shard's own bytes, which must lie in the host's memory. They stay as they are until `arena`
// is freed, on any thread, whatever becomes of the shard.
const void *shard_lend(Shard *shard, Arena *arena, Error *error);

// To be called before a shard is written. If its bytes are still lent, it moves to a copy.
void shard_reclaim(Shard *shard);

// A shard while the host reads or writes it. Release it with mapping_close.
typedef struct {
    Executor *executor;
    const Shard *shard;
    Access access;
    View view; // its data is NULL if the shard could not be mapped
    Box box;   // the elements that this worker holds
} Mapping;

// `shard` may be NULL, after a failure to make it.
Mapping shard_map(const Store *store, const Shard *shard, Access access, Error *error);
void mapping_close(Mapping *mapping);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Mapping, mapping_close)

// Generates the program's kernels and reserves its memory.
bool store_load(Store *store, Handle handle, const char *program_text, Error *error);

// As pause_create, within the limit.
Pause *store_make_pause(Store *store, const Program *program, Error *error);
Pause *store_find_pause(const Store *store, int64_t step); // or NULL

// NULL, with an error, if the handle names no such thing.
Shard *store_shard(const Store *store, Handle handle, Error *error);
Loaded *store_program(const Store *store, Handle handle, Error *error);

// Does nothing if the handle names nothing.
void store_drop(Store *store, Handle handle);
