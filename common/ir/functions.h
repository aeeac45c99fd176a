// Elementwise functions that are formulas of primitives.
#pragma once

#include "common/ir/compose.h"

// By Horner's rule, with the highest power's coefficient first. No coefficients give zeros.
Value *build_polynomial(Builder *b, Value *x, const double *coefficients, int count);

// -1, 0 or 1 in x's dtype; NaN stays. A complex number is divided by its magnitude, unless zero.
Value *build_sign(Builder *b, Value *x);

Value *build_leading_zeros(Builder *b, Value *x); // of integers, in their dtype
