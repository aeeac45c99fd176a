// The exponential, and the functions that are made from it.
#include "common/primitives/special/descriptor.h"
#include "common/primitives/special/reduction.h"

#include <math.h>

COMPUTE(exp, exp(x[0].real))
COMPUTE(expm1, expm1(x[0].real))
COMPUTE(tanh, tanhl(x[0].real))
COMPUTE(sigmoid, 1 / (1 + expl(-x[0].real)))
COMPUTE(softplus, fmax(x[0].real, 0) + log1pl(expl(-fabs(x[0].real))))

// exp(x) / 2^n
static const Term *exp_mantissa(Kernel *k, const Term *x, Doublings doublings) {
    const Term *r = rounded_rest(k, x, doublings);
    return FMA(k, FMA(k, approximate(k, &fit_exp_tail, r), r, 1), r, 1);
}

// exp(-|x|), which cannot overflow.
static const Term *decay(Kernel *k, const Term *x) {
    const Term *exponent = at_least(k, NEG(k, FABS(k, x)), exp_floor(x));
    Doublings doublings = count_doublings(k, exponent);
    return MUL(k, exp_mantissa(k, exponent, doublings), power_of_two(k, doublings));
}

static const Term *expand_exp(Kernel *k, const Term *const *operands) {
    const Term *x = within_exp_range(k, operands[0]);
    Doublings doublings = count_doublings(k, x);
    return scale_by_doublings(k, exp_mantissa(k, x, doublings), doublings);
}

// (2^n - 1) + 2^n r + 2^n r^2 P(r), in that order, so that what cancels is exact.
static const Term *expand_expm1(Kernel *k, const Term *const *operands) {
    const Term *x = within_exp_range(k, operands[0]);
    Doublings doublings = count_doublings(k, x);
    Pair rest = exact_rest(k, x, doublings);
    const Term *r = ADD(k, rest.high, rest.low);
    const Term *tail = FMA(k, MUL(k, approximate(k, &fit_expm1_tail, r), r), r, rest.low);
    const Term *overflow = cap_doublings(k, &doublings);
    const Term *scale = power_of_two(k, doublings);
    const Term *result = FMA(k, scale, tail, FMA(k, scale, rest.high, SUB(k, scale, 1)));
    return negative_with(k, FMA(k, result, overflow, result), x);
}

static const Term *expand_tanh(Kernel *k, const Term *const *operands) {
    const Term *x = operands[0];
    const Term *size = at_most(k, FABS(k, x), 20);
    const Term *square = MUL(k, x, x);
    const Term *near = FMA(k, MUL(k, approximate(k, &fit_tanh_tail, square), square), size, size);

    const Term *twice = ADD(k, size, size);
    Doublings doublings = count_doublings(k, twice);
    const Term *sum = FMA(k, exp_mantissa(k, twice, doublings), power_of_two(k, doublings), 1);
    const Term *far = SUB(k, 1, DIV(k, 2, sum));
    const Term *is_near = LESS(k, square, polynomial_for(&fit_tanh_tail, x)->high);
    return negative_with(k, SELECT(k, is_near, near, far), x);
}

// With e = exp(-|x|), this is e / (1 + e) or 1 / (1 + e). Both are written as a correction to
// their numerator, which shrinks the rounding errors of the sum and the quotient.
static const Term *expand_sigmoid(Kernel *k, const Term *const *operands) {
    const Term *x = operands[0], *e = decay(k, x);
    const Term *numerator = SELECT(k, LESS(k, x, 0), e, 1);
    return FMA(k, NEG(k, numerator), DIV(k, e, ADD(k, e, 1)), numerator);
}

// max(x, 0) + log1p(e), where e <= 1 needs no reduction.
static const Term *expand_softplus(Kernel *k, const Term *const *operands) {
    const Term *x = operands[0], *e = decay(k, x);
    const Term *log1p_e = FMA(k, MUL(k, approximate(k, &fit_softplus_tail, e), e), e, e);
    return ADD(k, at_least(k, x, 0), log1p_e);
}

SPECIAL(exp, 1, .kinds = KIND_INEXACT, .cost = 18);
SPECIAL(expm1, 1, .kinds = KIND_INEXACT, .cost = 24);
SPECIAL(tanh, 1, .kinds = KIND_INEXACT, .cost = 26);
SPECIAL(sigmoid, 1, .kinds = KIND_INEXACT, .cost = 19);
SPECIAL(softplus, 1, .kinds = KIND_FLOAT, .cost = 26);
