// The logarithm of the gamma function, and its derivative.
#include "common/primitives/special/descriptor.h"
#include "common/primitives/special/reduction.h"

#include <math.h>

static long double log_gamma(long double x) {
    int sign;
    return lgammal_r(x, &sign);
}

// The slope of the chord from digamma's positive root to x: the recurrence, and then the asymptotic
// series at a and b. Nothing cancels in this form, however near x is to the root.
static long double digamma_chord(long double x, long double root) {
    enum {
        STEPS = 32
    };
    long double slope = 0;
    for (int i = 0; i < STEPS; i++)
        slope += 1 / ((x + i) * (root + i));
    // B(2n) / 2n for Bernoulli's numbers B, last first.
    static const long double series[] = {-691.0L / 32760, 1.0L / 132,  -1.0L / 240,
                                         1.0L / 252,      -1.0L / 120, 1.0L / 12};
    long double a = x + STEPS, b = root + STEPS, at_b = 0, divided = 0;
    for (int i = 0; i < 6; i++) {
        at_b = at_b / (b * b) + series[i];
        divided = divided / (a * a) + at_b;
    }
    long double log_slope = log1pl((x - root) / b) / (x - root); // no double equals the root
    return slope + log_slope + (0.5L + divided * (1 / a + 1 / b)) / (a * b);
}

static long double digamma(long double x) {
    if (x <= 0)
        return x == floorl(x) ? NAN : digamma(1 - x) - M_PIl / tanl(M_PIl * (x - roundl(x)));
    const double *root = split_digamma_root.float64;
    long double chord = digamma_chord(x, (long double)root[0] + root[1]);
    return isinf(x) ? x : (x - root[0] - root[1]) * chord;
}

COMPUTE(lgamma, log_gamma(x[0].real))
COMPUTE(digamma, digamma(x[0].real))

// Below 1, the cores are taken one step up. This is their argument less `origin`, with one
// rounding.
static const Term *core_offset(Kernel *k, const Term *size, double origin) {
    return SELECT(k, LESS(k, size, 1), ADD(k, size, 1 - origin), SUB(k, size, origin));
}

static const Term *core_or_series(Kernel *k, const Term *size, const Term *core,
                                  const Term *series) {
    return SELECT(k, LESS(k, size, polynomial_for(&fit_lgamma_core, size)->high), core, series);
}

static const Term *expand_lgamma(Kernel *k, const Term *const *operands) {
    const Term *x = operands[0], *size = FABS(k, x);
    const Term *zeros = FMA(k, core_offset(k, size, 1), core_offset(k, size, 2), 0); // never -0
    const Term *core = MUL(k, zeros, approximate(k, &fit_lgamma_core, core_offset(k, size, 0)));

    Pair logarithm = log_pair(k, size);
    const Term *t = DIV(k, 1, size), *shifted = SUB(k, size, 0.5);
    const Term *series =
        FMA(k, approximate(k, &fit_lgamma_tail, MUL(k, t, t)), t, (log(2 * M_PI) - 1) / 2);
    series = FMA(k, shifted, SUB(k, logarithm.high, 1), FMA(k, shifted, logarithm.low, series));

    // lgamma(|x|), and lgamma(1 + |x|), from which the reflection starts.
    const Term *small = LESS(k, size, 1), *known = core_or_series(k, size, core, series);
    const Term *positive =
        SELECT(k, small, SUB(k, SUB(k, known, logarithm.high), logarithm.low), known);
    const Term *next = SELECT(k, small, known, ADD(k, known, logarithm.high));
    const Term *sine = FABS(k, angle_sine(k, reduce_half_turns(k, size)));
    const Term *negative = SUB(k, SUB(k, log(M_PI), term_unary(k, &prim_log, sine)), next);

    const Term *infinite = EQUAL(k, FABS(k, with_log_limits(k, size, logarithm.high)), INFINITY);
    negative = SELECT(k, EQUAL(k, sine, 0), INFINITY, negative);
    return SELECT(k, infinite, INFINITY, SELECT(k, LESS(k, x, 0), negative, positive));
}

static const Term *expand_digamma(Kernel *k, const Term *const *operands) {
    const Term *x = operands[0], *size = FABS(k, x), *small = LESS(k, size, 1);
    Pair root = pair_constant(k, &split_digamma_root, x->dtype);
    const Term *origin = SELECT(k, small, SUB(k, root.high, 1), root.high);
    const Term *argument = core_offset(k, size, 0);
    const Term *core = DIV(k, SUB(k, SUB(k, size, origin), root.low), argument);
    core = MUL(k, core, approximate(k, &fit_digamma_core, argument));

    const Term *t = DIV(k, 1, size);
    const Term *series = FMA(k, approximate(k, &fit_digamma_tail, MUL(k, t, t)), t, 0.5);
    series = FMA(k, NEG(k, series), t, term_unary(k, &prim_log, size));

    // digamma(|x|), and digamma(1 + |x|), from which the reflection starts.
    const Term *known = core_or_series(k, size, core, series);
    const Term *positive = SELECT(k, small, SUB(k, known, t), known);
    const Term *next = SELECT(k, small, known, ADD(k, known, t));
    Angle angle = reduce_half_turns(k, size);
    const Term *sine = angle_sine(k, angle);
    const Term *negative = FMA(k, DIV(k, angle_cosine(k, angle), sine), M_PI, next);
    return SELECT(k, LESS(k, 0, x), positive, SELECT(k, EQUAL(k, sine, 0), NAN, negative));
}

SPECIAL(lgamma, 1, .kinds = KIND_FLOAT, .cost = 130);
SPECIAL(digamma, 1, .kinds = KIND_FLOAT, .cost = 90);
