// Branches and loops over edges of any kind. Resources that are written within become results of
// the primitives, and shapes that differ become run-time sizes.
//
// What no region can express (a rank that changes, strings, a shape computed from a counter) is
// specialised to the data instead: the predicate is probed, and the branch that is taken, or each
// iteration, is lowered in place. So the callbacks may run several times.
#pragma once

#include "master/ops/state.h"

// A predicate as a boolean scalar: a scalar is true unless it is zero, and anything else unless
// it is empty.
Value *build_truth(Builder *b, Edge predicate);

typedef struct {
    int count;
    Edges (*lower)(Builder *b, void *context, int branch);
    void *context;
} Branches;

// `index` is an int32 scalar. If it is out of range, the last branch is taken.
Edges build_branches(Builder *b, State *state, Value *index, const Branches *branches);

typedef struct {
    Value *(*predicate)(Builder *b, void *context, Edges carried);
    Edges (*body)(Builder *b, void *context, Edges carried);
    void *context;
} Loop;

Edges build_loop(Builder *b, State *state, Edges initial, const Loop *loop);
