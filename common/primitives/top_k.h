// The order that top-k uses.
#pragma once

#include "common/tensor/combiner.h"

// An element of a real dtype as a list's entry. A float's key orders its float64 value.
Ranked rank_element(DType dtype, const void *element, int64_t index);

// The same for top_distinct.
Ranked rank_distinct(DType dtype, const void *element, int64_t index);

// Puts the best first, and joins those that are one entry. Returns how many are left.
int64_t sort_ranked(Ranked *entries, int64_t count);
