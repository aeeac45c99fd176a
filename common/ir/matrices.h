// Parts of matrices, which are a tensor's last two axes and need not be square. Elements are
// selected and never multiplied, so a NaN that is left out does no harm.
#pragma once

#include "common/ir/compose.h"

// int64[rows, columns]: the diagonal that each element is on. 0 is the main one, 1 that above it.
Value *build_diagonal_numbers(Builder *b, int64_t rows, int64_t columns);

Value *build_identity_matrix(Builder *b, DType dtype, int64_t rows, int64_t columns);

Value *build_diagonal(Builder *b, Value *x); // [..., min(rows, columns)]

// x on the diagonals from `lowest` to `highest`, and zero elsewhere.
Value *build_band(Builder *b, Value *x, int64_t lowest, int64_t highest);
Value *build_lower_triangle(Builder *b, Value *x); // with the diagonal
Value *build_upper_triangle(Builder *b, Value *x);

Value *build_matrix_transpose(Builder *b, Value *x);
