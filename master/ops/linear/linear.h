// Dense linear algebra on batches of matrices, [batch, rows, columns]. The dtype is float32,
// float64 or complex. Only QR and the spectra take empty ones.
//
// All are blocked. A loop takes a narrow panel column by column, and matrix products, which
// split and run at full speed, do the rest. A program has a bounded number of panels.
#pragma once

#include "common/ir/formulas.h"

// X such that lower X = right. Only the lower triangle is read.
Value *build_lower_solve(Builder *b, Value *lower, Value *right);
Value *build_upper_solve(Builder *b, Value *upper, Value *right);

// L such that L L* = x, from x's lower triangle. Its lower triangle is NaN unless x is positive
// definite.
Value *build_cholesky(Builder *b, Value *x);

// For expand_routines. With routines, those take the panels.
Value *expand_cholesky(Builder *b, const Node *node, bool has_routines);
Value *expand_lower_solve(Builder *b, const Node *node, bool has_routines);

// x[order] = L U, by partial pivoting. If x is singular, U has a zero on its diagonal.
typedef struct {
    Value *factors; // U, and below it L without its diagonal of ones
    Value *order;   // int64[batch, rows]
    Value *sign;    // [batch]: the determinant of the permutation
} Lu;

Lu build_lu(Builder *b, Value *x);
Value *build_lu_solve(Builder *b, Lu lu, Value *right);

// By Householder reflections, with LAPACK's signs. Q has `columns` columns, from the smaller of x's
// two extents up to its rows, and R as many rows.
typedef struct {
    Value *q;
    Value *r;
} Qr;

Qr build_qr(Builder *b, Value *x, int64_t columns);

// x = vectors diag(values) vectors*, for a Hermitian x.
typedef struct {
    Value *values; // real, and ascending
    Value *vectors;
} Spectrum;

Spectrum build_spectrum(Builder *b, Value *x);

// x = U diag(values) V*. U and V are square if `full`, and else have a column for each value.
typedef struct {
    Value *values; // real, and descending
    Value *u;
    Value *v;
} Svd;

Svd build_svd(Builder *b, Value *x, bool full);

// The same, with marks for their gradients.
Spectrum build_differentiable_spectrum(Builder *b, Value *x);
Svd build_differentiable_svd(Builder *b, Value *x, bool full);

Value *build_adjoint(Builder *b, Value *x);
Value *build_real_if_complex(Builder *b, Value *x); // its real part
