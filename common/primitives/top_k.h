// The order that top-k uses.
#pragma once

#include "common/tensor/combiner.h"

#include <math.h>

// A float's key in a Ranked entry.
static inline int64_t rank_of_real(double x) {
    int64_t bits = x == 0 ? 0 : (Scalar){.real = x}.integer;
    return isnan(x) ? INT64_MAX : bits < 0 ? bits ^ INT64_MAX : bits;
}

// An element of a real dtype as a list's entry. A float's key orders its float64 value.
Ranked rank_element(DType dtype, const void *element, int64_t index);

// The same for top_distinct.
Ranked rank_distinct(DType dtype, const void *element, int64_t index);

// Puts the best first, and joins those that are one entry. Returns how many are left.
int64_t sort_ranked(Ranked *entries, int64_t count);
