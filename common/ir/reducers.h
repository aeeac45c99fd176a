// Reductions, scans and windows for any associative and commutative function.
#pragma once

#include "common/ir/compose.h"

// A combiner, or else an elementwise formula and its identity. A formula is applied as a tree, and
// along whole axes, so it takes no run-time sizes there.
typedef struct {
    Combiner combiner;
    Value *(*formula)(Builder *b, Value *x, Value *y, void *context);
    void *context;
    Value *identity; // a scalar
} Reducer;

// Of booleans, or of the bits of integers.
Reducer reducer_and(Builder *b, DType dtype);
Reducer reducer_or(Builder *b, DType dtype);

Value *build_reduce_with(Builder *b, Value *x, Dims axes, Reducer reducer);
Value *build_scan_with(Builder *b, Value *x, int axis, Reducer reducer, bool reverse);
Value *build_any(Builder *b, Value *x); // a scalar: whether any element is not zero

// Each has an entry for every axis.
typedef struct {
    Dims shape;
    Dims strides;
    Dims low; // padding, which never changes a result
    Dims high;
} Window;

Value *build_reduce_window(Builder *b, Value *x, const Window *window, Reducer reducer);

// Adds each element of `source`, which has one for each window, into zeros of x's shape, at the
// window's first element that is at least all the others.
Value *build_select_and_scatter(Builder *b, Value *x, Value *source, const Window *window);
