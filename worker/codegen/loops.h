// What every device does with a kernel's loops before it schedules them.
#pragma once

#include "common/kernel/terms.h"

enum {
    NO_LOOP = -1
};

// A bounded loop runs over a label's range, times the extent of the loops merged into it.
typedef struct {
    int64_t label;
    int64_t scale;
} Bound;

static inline bool has_loop(unsigned loops, int64_t loop) {
    return loop != NO_LOOP && (loops >> loop & 1);
}

int count_accumulations(const Kernel *kernel);
int64_t count_iterations(const Dims *spans, unsigned loops);

// The terms' affines, and then the stores'.
Affine *affine_at(Kernel *k, int i);

// Drops the kernel's unused terms and merges its contiguous loops, which leaves the outer ones with
// an extent of 1. `bounds` and `spans` have an entry for each loop, and follow the merging.
void simplify_loops(Kernel *kernel, Bound *bounds, Dims *spans);

// Whether a store is made inside the accumulating loops, if there are any.
bool store_is_inner(const Kernel *kernel, const Store *store);

// Whether it always overwrites a place that the loops alone decide, which a scatter's does not.
static inline bool store_is_plain(const Store *store) {
    return !store->guard && !store->address.dynamic && store->combiner == COMBINE_NONE;
}

// Sets the marks, by term id, of the terms that a store takes.
void mark_store_terms(const Store *store, bool *marks);
