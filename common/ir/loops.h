// Loops. A pass can use no value from outside but those in `state`. The first `carried` of these
// are replaced by the last pass's, and the others are only read. None may have a run-time size.
#pragma once

#include "common/ir/compose.h"

// Replaces the carried values by others of the same types, and returns a boolean scalar: whether
// another pass follows.
typedef Value *(*LoopPass)(Builder *b, Value **state, void *context);

// `go`, a boolean scalar, says whether there is a first pass.
void build_while(Builder *b, Value *go, LoopPass pass, void *context, Values state, int carried);

// A pass of a loop that runs `count` times. `counter` is an int64 scalar that starts at 0.
typedef void (*LoopBody)(Builder *b, Value *counter, Value **state);

void build_repetition(Builder *b, int64_t count, LoopBody body, Values state, int carried);
