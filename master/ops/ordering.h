// Sorting, ranking and grouping along the last axis. Nothing here takes run-time sizes.
#pragma once

#include "common/ir/formulas.h"

// Signed integers, of 32 bits or more, in the order of x's bit patterns: -NaN, -inf, ..., -0, +0,
// ..., +inf, +NaN. build_from_key is the inverse.
Value *build_bit_key(Builder *b, Value *x);
Value *build_from_key(Builder *b, Value *key, DType dtype);

// Likewise in the order of the values: the zeros are equal, and every NaN is above the rest.
Value *build_value_key(Builder *b, Value *x);

// The int64 columns in ascending order of their keys. Equal keys keep their order.
Value *build_sort_order(Builder *b, Value *key);

// x at these columns, which have the same rank.
Value *build_along_rows(Builder *b, Value *x, Value *columns);

// The same list, with gradients that go to the elements of x at its indices, unless those are -1.
TopK taken_from(Builder *b, TopK top, Value *x);

// As build_top_k, by whichever means suits k.
TopK build_largest(Builder *b, Value *x, int64_t k);

// Each row's k-th largest in the order of build_bit_key, for k from 1 to the width, in linear time.
Value *build_kth_largest(Builder *b, Value *x, int64_t k);

// For expand_routines. A long row may then stay split.
Value *expand_kth_largest(Builder *b, const Node *node, bool has_routines);

// For each row of a matrix, the first row that is equal to it. NaN is equal to nothing.
Value *build_first_equal_row(Builder *b, Value *x);
