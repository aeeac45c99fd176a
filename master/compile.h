// From an imported program to the one that every worker runs.
#pragma once

#include "common/base/device_kind.h"
#include "common/ir/ir.h"
#include "master/partition/rates.h"

typedef enum {
    SPLIT_AUTO,   // whatever is predicted to be fastest
    SPLIT_ALWAYS, // every tensor that can be split, however small
    SPLIT_DATA,   // the feeds' rows and all that follows from them, and no weights
    SPLIT_NEVER,  // every worker does all of the work
    SPLIT_POLICY_COUNT,
} SplitPolicy;

// What a program is compiled for.
typedef struct {
    int workers;
    int threads;          // on each worker
    int64_t window_bytes; // each worker's share of the shared-memory window; 0 if there is none
    SplitPolicy split;
    bool reproducible;
    int workers_per_host; // 0 means all of them if there is a window, and else one
    int64_t memory_limit; // for each worker; 0 for none
    Rates rates;          // those that are 0 are taken to be typical
    DeviceKind device;
    bool multiplies_pairs; // of bfloat16, as fast as single float32

    // For tests: makes the choices that collectives.h asks for, in place of the search.
    void (*choose)(Program *program);
    // For tests: stands in for the time of each way to run a stage, which values of any size may
    // join.
    double (*distort)(double seconds);
    bool is_frugal; // it spends no memory on speed
} Target;

// Either part may be NULL.
typedef struct {
    // Sees the program after each pass, as `plan --dump` does.
    bool (*after_pass)(void *context, const char *pass, const Program *program, Error *error);
    void *context;
    // Gets the refusal of a program that is too large, which is then compiled all the same.
    Error *excess;
} CompileObserver;

// Optimises, partitions, fuses and schedules in place. Unused inputs are removed and large
// constants become inputs; outputs keep their order. Afterwards each of main's parameters and
// results has the layout of its buffer, which is never partial. `observer` may be NULL.
//
// Fails with ERROR_EXHAUSTED, and says how many workers would do, if no plan is found that fits in
// the target's memory limit.
bool compile_program(Program *program, const Target *target, const CompileObserver *observer,
                     Error *error);

// What a worker holds while it runs a compiled program.
typedef struct {
    int64_t port_bytes;    // its inputs and outputs
    int64_t working_bytes; // the memory plan, and messages
    int64_t other_bytes;   // the program itself, for which the limit has a reserve
} Footprint;

Footprint program_footprint(const Program *compiled, const Target *target);

static inline int64_t footprint_bytes(Footprint footprint) {
    return footprint.port_bytes + footprint.working_bytes;
}

// Predictions for the busiest worker, over a whole step.
typedef struct {
    int64_t sent_bytes;
    double seconds;
} Estimate;

// The iterations that count for a loop whose counters give no bound.
enum {
    LOOP_WEIGHT = 10
};

// `by_node`, unless it is NULL, starts as zeros and gets each node's part, by its id.
Estimate estimate_program(const Program *compiled, const Target *target, Estimate *by_node);
