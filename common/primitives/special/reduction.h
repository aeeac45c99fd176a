// Argument reductions, which several expansions share.
#pragma once

#include "common/primitives/special/formula.h"

// The integer n nearest to x / ln 2, for an x that within_exp_range leaves as it is.
typedef struct {
    const Term *count;  // n, as a float
    const Term *biased; // n + bias + rounder: its low bits are the exponent field of 2^n
} Doublings;

double exp_floor(const Term *x); // from here down, 2^n is zero
const Term *within_exp_range(Kernel *k, const Term *x);
Doublings count_doublings(Kernel *k, const Term *x);

// x - n ln 2: rounded, or with an exact high part.
const Term *rounded_rest(Kernel *k, const Term *x, Doublings doublings);
Pair exact_rest(Kernel *k, const Term *x, Doublings doublings);

const Term *power_of_two(Kernel *k, Doublings doublings); // 2^n, for an n up to the bias

// The largest finite results need n = bias + 1, and 2^n is not finite then. This lowers n to the
// bias, and gives the number of doublings lost: 0 or 1.
const Term *cap_doublings(Kernel *k, Doublings *doublings);

const Term *scale_by_doublings(Kernel *k, const Term *x, Doublings doublings); // x 2^n, for any n

// x = 2^exponent * mantissa, with a mantissa between the square roots of 1/2 and 2.
typedef struct {
    const Term *exponent; // as a float
    const Term *field;    // the exponent as an integer, shifted to its place in a float
    const Term *mantissa;
} Decomposed;

Decomposed decompose(Kernel *k, const Term *x); // for a positive, normal x

// `logarithm` where x is positive, normal and finite; elsewhere what log x is there.
const Term *with_log_limits(Kernel *k, const Term *x, const Term *logarithm);

// log x to ten bits more than the dtype has, for a positive, normal x.
Pair log_pair(Kernel *k, const Term *x);

// An angle as a number of quarter turns and what is left over.
typedef struct {
    const Term *quadrant; // an integer of the float's size, of which two bits count
    const Term *rest; // in radians, up to about pi / 4 either way; NaN if the angle is not finite
} Angle;

Angle reduce_radians(Kernel *k, const Term *x);    // x >= 0, however large
Angle reduce_half_turns(Kernel *k, const Term *x); // the angle pi x
const Term *angle_sine(Kernel *k, Angle angle);
const Term *angle_cosine(Kernel *k, Angle angle);
