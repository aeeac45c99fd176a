// Finding what a mistyped name was meant to be.
#pragma once

#include <stddef.h>

// Start with {.typed = name}, offer each candidate, and read `best`: the nearest by edit distance,
// or NULL if none is plausible. The strings are borrowed.
typedef struct {
    const char *typed;
    const char *best;
    size_t distance;
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *candidate);
