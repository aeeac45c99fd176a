// How often a loop can run, as far as its counters tell.
#pragma once

#include "common/ir/compose.h"

#define UNBOUNDED_TRIPS INT64_MAX

typedef struct {
    int64_t most;
    bool may_end_early; // its predicate looks at more than counters
} Trips;

// `go` is the predicate at the end of a body that takes `parameters` and gives `next` for them.
// They start as `initial`.
Trips count_trips(Builder *b, Value *go, Values initial, Values parameters, Values next);
