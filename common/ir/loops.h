// Loops that run a fixed number of times.
#pragma once

#include "common/ir/compose.h"

// One pass. It replaces the carried values in `state` by others of the same types. It can use no
// value from outside but those in `state`. `counter` is an int64 scalar that starts at 0.
typedef void (*LoopBody)(Builder *b, Value *counter, Value **state);

// The first `carried` values of `state` are replaced by the last pass's; the others are only read.
// None may have a run-time size.
void build_repetition(Builder *b, int64_t count, LoopBody body, Values state, int carried);
