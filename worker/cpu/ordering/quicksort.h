#pragma once

#include "worker/cpu/ordering/sieves.h"

// Puts the `wanted` largest entries first, in descending order, and loses the others. No two may be
// equal. `spare` has room for as many, and SIEVE_SLACK entries after each may be read.
void sort_largest(Entry *entries, Entry *spare, int64_t count, int64_t wanted);
