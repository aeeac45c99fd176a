// What the blocked algorithms share.
#pragma once

#include "common/ir/loops.h"
#include "common/ir/matrices.h"
#include "master/ops/linear/linear.h"
#include "master/ops/maths.h"

int64_t panel_width(int64_t order);
int64_t routine_width(int64_t order); // for panels that a routine takes

Value *build_rows(Builder *b, Value *x, int64_t start, int64_t end);
Value *build_columns(Builder *b, Value *x, int64_t start, int64_t end);

// The row (axis 1) or column (axis 2) with a scalar index, which keeps that axis.
Value *build_line(Builder *b, Value *x, int axis, Value *index);

// x with `row`, which broadcasts, in place of the one with a scalar index.
Value *build_with_row(Builder *b, Value *x, Value *index, Value *row);

// Each element's int64 row or column.
Value *build_places(Builder *b, const Value *x, int axis);

// x - y z, for matrices.
Value *build_minus_product(Builder *b, Value *x, Value *y, Value *z);

Value *build_squared_size(Builder *b, Value *x); // real

// A real power of two within a factor of two below the largest magnitude along the axes, which stay
// as axes of 1. It is 1 for zeros, and NaN unless all are finite.
Value *build_scale_of(Builder *b, Value *x, Dims axes);

Value *build_identity_like(Builder *b, const Value *x);

// build_lower_solve for a matrix no wider than a panel, row by row.
Value *build_substitution(Builder *b, Value *lower, Value *right);
