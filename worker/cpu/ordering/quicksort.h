#pragma once

#include "common/tensor/layout.h"
#include "worker/cpu/ordering/sieves.h"

// Gives the `wanted` places the entries that they have in descending order, and loses the others.
// No two may be equal. `spare` has room for as many, and SIEVE_SLACK entries after each may be
// read.
void sort_largest(Entry *entries, Entry *spare, int64_t count, Range wanted);
