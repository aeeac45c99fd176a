// Logarithms.
#include "common/primitives/special/descriptor.h"
#include "common/primitives/special/reduction.h"

#include <math.h>

COMPUTE(log, log(x[0].real))
COMPUTE(log1p, log1p(x[0].real))
COMPUTE(pow, pow(x[0].real, x[1].real))

// log(2^exponent * (1 + f))
static const Term *log_of_parts(Kernel *k, const Term *exponent, const Term *f) {
    const Term *log1p_f = FMA(k, MUL(k, approximate(k, &fit_log_tail, f), f), f, f);
    return FMA(k, exponent, M_LN2, log1p_f);
}

static const Term *expand_log(Kernel *k, const Term *const *operands) {
    Decomposed parts = decompose(k, operands[0]);
    const Term *logarithm = log_of_parts(k, parts.exponent, SUB(k, parts.mantissa, 1));
    return with_log_limits(k, operands[0], logarithm);
}

static const Term *lower_exponent(Kernel *k, const Term *x, const Term *field) {
    return term_bitcast(k, SUB(k, bits_of(k, x), field), x->dtype);
}

// The rounded 1 + x gives only the exponent n. The fraction is x / 2^n + (1 / 2^n - 1), which
// loses none of x's digits. 4 / 2^n is normal even where 1 / 2^n is not.
static const Term *expand_log1p(Kernel *k, const Term *const *operands) {
    const Term *x = operands[0], *sum = ADD(k, x, 1);
    Decomposed parts = decompose(k, sum);
    const Term *four = lower_exponent(k, term_real(k, x->dtype, 4), parts.field);
    const Term *f = ADD(k, lower_exponent(k, x, parts.field), FMA(k, four, 0.25, -1));
    return with_log_limits(k, sum, negative_with(k, log_of_parts(k, parts.exponent, f), x));
}

// exp(x.high + x.low), so nearly rounded correctly that a power which is exact comes out exact.
static const Term *exp_of_pair(Kernel *k, Pair x) {
    const Term *high = within_exp_range(k, x.high);
    Doublings doublings = count_doublings(k, high);
    Pair rest = exact_rest(k, high, doublings);
    const Term *low = SELECT(k, EQUAL(k, high, x.high), ADD(k, rest.low, x.low), rest.low);
    const Term *r = ADD(k, rest.high, low);
    const Term *tail = FMA(k, MUL(k, approximate(k, &fit_expm1_tail, r), r), r, low);
    Pair head = exact_sum(k, term_real(k, r->dtype, 1), rest.high);
    return scale_by_doublings(k, ADD(k, head.high, ADD(k, head.low, tail)), doublings);
}

static const Term *is_whole(Kernel *k, const Term *x) {
    return EQUAL(k, ROUND(k, x), x);
}

static const Term *expand_pow(Kernel *k, const Term *const *operands) {
    const Term *x = operands[0], *y = operands[1], *size = FABS(k, x);
    Pair logarithm = log_pair(k, size);
    Pair exponent = exact_product(k, y, with_log_limits(k, size, logarithm.high));
    exponent.low = FMA(k, y, logarithm.low, exponent.low);
    const Term *is_one = OR(k, EQUAL(k, y, 0), EQUAL(k, size, 1));
    const Term *power = SELECT(k, is_one, 1, exp_of_pair(k, exponent));

    const Term *finite_negative = AND(k, LESS(k, x, 0), LESS(k, -INFINITY, x));
    const Term *fractional = SELECT(k, finite_negative, NAN, power);
    const Term *whole = SELECT(k, is_whole(k, MUL(k, y, 0.5)), power, negative_with(k, power, x));
    return SELECT(k, is_whole(k, y), whole, fractional);
}

SPECIAL(log, 1, .kinds = KIND_INEXACT, .cost = 24);
SPECIAL(log1p, 1, .kinds = KIND_INEXACT, .cost = 29);
SPECIAL(pow, 2, .kinds = KIND_INEXACT, .cost = 90);
