// What work and transfers cost the busiest worker.
#pragma once

#include "common/ir/dim_rule.h"
#include "master/compile.h"

enum {
    VECTOR_LANES = 16
};

// The target's own, and for the rest the typical ones.
Rates target_rates(const Target *target);
int target_workers_per_host(const Target *target);

// The part of a node's work that falls to the busiest worker.
double busiest_share(const DimRule *rule, Split split, int workers);

// Whether a node's work is mostly fused multiply-adds.
bool is_product(const Node *node);

// Whether its result, if it has one, is its operand's buffer.
bool takes_no_time(const Node *node);

// How often each region of a loop or a case is expected to run, each time that the node does.
double region_runs(const Node *node);

// For all of a node's arithmetic, on one thread of a typical core.
double arithmetic_seconds(const Node *node, const DimRule *rule);

// For that thread to read or write one byte of a working set of this size.
double byte_seconds(double working_set_bytes);

// The busiest worker's part of a kernel.
typedef struct {
    double products; // multiply-adds
    double instructions;
    double later_instructions; // that run while no memory is awaited
    double bytes;              // read and written
    double other_bytes;        // that pass through the caches between one run and the next
} Work;

void work_add_arithmetic(Work *work, const Node *node, const DimRule *rule, Split split,
                         int workers);

// How many of an operand's elements a node that is not a fusion reads or, as a scatter, writes.
double elements_touched(const Node *node, const Value *value);

// What a worker with this share of a node touches, if it holds the value in that layout.
double bytes_touched(const Value *value, Layout layout, double elements, double share, int workers);

// On one of the target's threads.
double work_seconds(Work work, const Target *target);

// A collective: its bytes in flight, and the wait that it would have with none.
typedef struct {
    double bytes;
    double seconds;
    double latency;
} HopCost;

HopCost hop_cost(Type type, Layout from, Layout to, const Target *target);

// What it adds to a step that more than one worker takes part: the master's order, and the
// agreement that all went well.
double sharing_seconds(const Target *target);
