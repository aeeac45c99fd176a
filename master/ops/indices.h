// Tensors of indices: making, checking and counting them. These keep run-time sizes.
#pragma once

#include "master/ops/op.h"

Value *build_range(Builder *b, int64_t count); // int64 0, 1, ..., count - 1

// int64: for each element of a boolean vector, how many before it are true.
Value *build_count_before(Builder *b, Value *chosen);

// The int64 positions at which a boolean vector is true. Their number is a run-time size.
Value *build_true_positions(Builder *b, Value *chosen);

// How often each index in [0, size) occurs. Others are passed over.
Value *build_occurrences(Builder *b, Value *indices, int64_t size, DType dtype);

// The coordinates in `shape`, an int64 vector, of row-major offsets: [offsets..., rank].
Value *build_coordinates(Builder *b, Value *offsets, Value *shape);

// x with its first `count` axes as one.
Value *build_merged_front(Builder *b, Value *x, int count);

// One more than the largest index, and 0 if there is none. It must be known now: see build_known.
int64_t op_index_span(Op *op, Value *indices, const char *role);

// An input whose last axis holds coordinates along the first axes of a tensor.
typedef struct {
    Values along;  // int64, one for each of those axes
    Value *inside; // under the "bad_indices_policy" IGNORE, where they are in range; else NULL
} Coordinates;

// Unless that policy holds, an index out of range fails the step. If there are no coordinates at
// all, x gains a first axis of size 1, which zeros index.
Coordinates op_input_coordinates(Op *op, int input, Value **x);
