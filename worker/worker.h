// The workers, as the master sees them. This is the only header of worker/ that others include.
//
// Every process calls workers_start. Rank 0 then gives the orders below, and takes its own part in
// each, while the other ranks sit in workers_serve. All ranks obey orders in one sequence, and an
// order fails on all of them or on none; the error is the lowest failing rank's.
#pragma once

#include "common/base/device_kind.h"
#include "common/events/journal.h"
#include "common/ir/ir.h"

typedef struct Workers Workers;

typedef struct {
    int threads;            // 0 divides the cores among the host's workers
    int64_t memory_limit;   // for each worker's tensors and plans; 0 for its share of the host's
    double timeout_seconds; // how long a worker that has work may make no progress
    DeviceKind device;
    int ranks_per_host; // for tests: treats each so many ranks as a host of their own
} WorkerOptions;

typedef struct {
    int workers;
    int threads;           // the fewest that any worker has
    int64_t window_bytes;  // the least that any worker has
    int workers_per_host;  // that share memory; 1 unless each host has a run of so many ranks
    int64_t memory_limit;  // the least that any worker has
    bool crowded;          // some host has more threads than processors
    bool multiplies_pairs; // every processor does, of bfloat16, as fast as single float32
} ClusterShape;

// The rank that mpirun or srun gave this process, or -1 if neither started it. Starts nothing.
int workers_launched_rank(void);

// Joins the job that mpirun or srun started, or else makes a cluster of this process alone.
Workers *workers_start(const WorkerOptions *options, Error *error);
bool workers_is_master(const Workers *workers);
ClusterShape workers_shape(const Workers *workers);

// What workers_shape would give for `count` workers on hosts like this machine. If `per_host` is 0,
// each takes as many as is usual. Starts nothing.
ClusterShape workers_expected_shape(const WorkerOptions *options, int count, int per_host);

// If the environment has this, it is the path of a file in which each worker keeps the name of its
// latest node, in a slot of its own.
#define WHEREABOUTS_VARIABLE "SHOAL_WHEREABOUTS"
enum {
    WHEREABOUTS_BYTES = 256
};

// On any rank, also in a signal handler or before the workers start. The master soon hears of it,
// and a few seconds later loops are cancelled.
void workers_ask_stop(void);
bool workers_stop_is_asked(void);

// Whether this rank has work between orders too, as a job's master has. If it is then blocked for
// the timeout, by anything but its standard output or error, the job ends.
void workers_expect_progress(bool expects);

// Watches a process that has no workers in the same way, until the arena is freed.
void workers_watch_alone(const WorkerOptions *options, Arena *arena);

// What a rank sees of a file that all should see alike.
typedef struct {
    const char *role; // such as "the model"
    const char *path;
    uint64_t digest; // 0 if it cannot be read
} FileSeen;

// Every rank calls it, before anything else. Fails on all of them if one has a file that differs
// from the master's in that role.
bool workers_compare_files(Workers *workers, const FileSeen *files, int count, Error *error);

// For ranks other than 0. Returns once the master stops the workers.
void workers_serve(Workers *workers);

// Every rank calls it last. On the master it first releases the others from workers_serve.
void workers_stop(Workers *workers);

// Names a tensor or a program that the workers hold. Never 0.
typedef uint64_t Handle;

// Layouts here are not partial. Each worker receives, reads or writes only its own part.
// A file of another dtype is converted, as by convert_elements.
bool workers_put(Workers *workers, const Tensor *tensor, Layout layout, Handle *out, Error *error);
bool workers_read_npy(Workers *workers, const char *path, Type type, Layout layout, Handle *out,
                      Error *error);

// As workers_put, for data from memory_allocate that the caller is about to free. In place of a
// copy, rank 0 may keep that block, and leave another in `tensor` for the caller to free.
bool workers_put_spare(Workers *workers, Tensor *tensor, Layout layout, Handle *out, Error *error);

// Fails unless the parts together match the checksum.
bool workers_read_saved(Workers *workers, const SavedTensor *saved, Layout layout, Handle *out,
                        Error *error);

// Fills part of a file that has its full length with the tensors, one after another, and syncs it.
// All workers write at once. Gives a checkpoint's checksum for each tensor.
bool workers_write_saved(Workers *workers, const Handle *tensors, int count, const char *path,
                         int64_t offset, uint32_t *checksums, Error *error);

// `shape` is the tensor's own or, where it has run-time sizes, the leading part that counts. A
// large tensor that rank 0 has whole is not copied, unless it is written while `arena` lasts.
const Tensor *workers_get(Workers *workers, Handle tensor, Dims shape, Arena *arena, Error *error);

// Fills `path`, which the caller publishes or removes afterwards.
bool workers_write_npy(Workers *workers, Handle tensor, Dims shape, const char *path, Error *error);

// A lasting change of layout.
bool workers_relayout(Workers *workers, Handle tensor, Layout layout, Error *error);

// Sends a compiled program to every worker, which generates its kernels and reserves its memory.
bool workers_load(Workers *workers, const Program *program, Handle *out, Error *error);

enum {
    MOST_SOLO_BYTES = 1 << 20 // of tensors that the other workers get only when they need them
};

// Lets rank 0 run a program's steps alone. All of its values must be replicated.
void workers_allow_solo(Workers *workers, Handle program);

// Runs one step. `inputs` and `outputs` have a handle for each of the program's ports, with that
// port's type and layout. An output of 0 gets a new tensor. An output that updates an input has
// that input's handle. After a failure new tensors are gone, and no variable holds anything that
// a failed kernel made.
bool workers_run(Workers *workers, Handle program, const Handle *inputs, Handle *outputs,
                 Error *error);

// From any thread of the master. While it is set, a step that is in a loop fails with
// ERROR_CANCELLED, at the same iteration on every worker.
void workers_cancel(Workers *workers, bool cancelled);
bool workers_are_cancelled(const Workers *workers);

// Lets a step's loops pause. Before each iteration `is_wanted` is asked, and if it says so and
// there is memory for that, workers_run calls `spend`. That may give any orders, but none that
// drops or changes the step's program and tensors. A step that is traced does not pause.
typedef struct {
    bool (*is_wanted)(void *context);
    void (*spend)(void *context);
    void *context;
} Pauses;

// For the steps that follow; NULL allows none. Borrows it, and returns the last one.
const Pauses *workers_allow_pauses(Workers *workers, const Pauses *pauses);

// The thread that started the workers keeps to its share of the cores, and threads that it starts
// would inherit that. This lets it go for a while.
void workers_pin_thread(Workers *workers, bool pinned);

// Has every worker return the memory that it has freed to the system.
void workers_trim(Workers *workers);

// Frees a tensor or a program.
void workers_drop(Workers *workers, Handle handle);

// Between these, each worker records all that it does. Events come in the order of their starts,
// on the master's clock.
void workers_begin_trace(Workers *workers);
Events workers_end_trace(Workers *workers, Arena *arena);

// Traces and logs show transfers under this name, until it is NULL again.
void workers_name_transfer(Workers *workers, const char *name);

// From here to workers_status, any thread of the master may call, also while a step runs.

// Its parts take effect in this order. One with none changes nothing.
typedef struct {
    bool enable;
    bool disable;
    Selection fetch;
    bool clear;
} LogRequest;

// Returns once every worker has obeyed. To enable and disable at once is an error.
bool workers_control_log(Workers *workers, const LogRequest *request, Arena *arena, Events *fetched,
                         Error *error);

// For the master's own records. The second is for use while the first is true.
bool workers_are_logging(const Workers *workers);
void workers_log(Workers *workers, const Event *event);

// How many steps have begun, which is the number of the latest.
int64_t workers_steps(const Workers *workers);

// As a worker's latest order left it.
typedef struct {
    int threads;
    int64_t memory_limit;
    int64_t tensors;
    int64_t tensor_bytes;
    int64_t working_bytes;
    int64_t programs;
    int64_t kernels;
} StoreStatus;

typedef struct {
    char host[65];
    int pid;
    bool busy;
    bool logging;
    int64_t steps;
    int64_t resident_bytes;
    int64_t log_records;
    int64_t log_dropped;
    StoreStatus store;
} WorkerStatus;

// One for each rank.
WorkerStatus *workers_status(Workers *workers, Arena *arena);

// Writes a compiled program's kernels into a folder as LLVM IR, and for a GPU as PTX too. Needs no
// cluster and no device.
bool workers_dump_kernels(const Program *program, DeviceKind device, const char *folder,
                          Error *error);
