// The order that top-k uses.
#pragma once

#include "common/tensor/combiner.h"

// An element of a real dtype as a list's entry. A float's key orders its float64 value.
Ranked rank_element(DType dtype, const void *element, int64_t index);

// For qsort: best first.
int compare_ranked(const void *a, const void *b);
