// The reductions for exponentials and logarithms. Those for angles are in angle.c.
#include "common/primitives/special/reduction.h"

#include <math.h>

double exp_floor(const Term *x) {
    return -format_of(x)->bias * M_LN2;
}

const Term *within_exp_range(Kernel *k, const Term *x) {
    return at_least(k, at_most(k, x, (format_of(x)->bias + 1.25) * M_LN2), exp_floor(x));
}

Doublings count_doublings(Kernel *k, const Term *x) {
    double offset = format_of(x)->rounder + format_of(x)->bias;
    const Term *biased = FMA(k, x, M_LOG2E, offset);
    return (Doublings){SUB(k, biased, offset), biased};
}

const Term *rounded_rest(Kernel *k, const Term *x, Doublings doublings) {
    const Term *low = pair_constant(k, &split_ln2, x->dtype).low;
    return FMA(k, doublings.count, NEG(k, low), exact_rest(k, x, doublings).high);
}

Pair exact_rest(Kernel *k, const Term *x, Doublings doublings) {
    Pair ln2 = pair_constant(k, &split_ln2, x->dtype);
    return (Pair){FMA(k, doublings.count, NEG(k, ln2.high), x),
                  MUL(k, doublings.count, NEG(k, ln2.low))};
}

const Term *power_of_two(Kernel *k, Doublings doublings) {
    const Term *biased = doublings.biased;
    const Term *field = SHIFT_LEFT(k, bits_of(k, biased), format_of(biased)->fraction_bits);
    return term_bitcast(k, field, biased->dtype);
}

const Term *cap_doublings(Kernel *k, Doublings *doublings) {
    const FloatFormat *format = format_of(doublings->biased);
    const Term *biased = doublings->biased;
    doublings->biased = at_most(k, biased, format->rounder + 2 * format->bias);
    return SUB(k, biased, doublings->biased);
}

const Term *scale_by_doublings(Kernel *k, const Term *x, Doublings doublings) {
    const Term *lost = cap_doublings(k, &doublings);
    return MUL(k, FMA(k, x, lost, x), power_of_two(k, doublings));
}

Decomposed decompose(Kernel *k, const Term *x) {
    int fraction_bits = format_of(x)->fraction_bits;
    const Term *bits = bits_of(k, x);
    const Term *above = SUB(k, bits, bits_of(k, term_real(k, x->dtype, M_SQRT1_2)));
    const Term *field = AND(k, above, -ldexp(1, fraction_bits));
    // AVX2 converts only 32-bit integers to floats.
    const Term *exponent = term_convert(k, SHIFT_RIGHT(k, above, fraction_bits), DTYPE_I32);
    return (Decomposed){term_convert(k, exponent, x->dtype), field,
                        term_bitcast(k, SUB(k, bits, field), x->dtype)};
}

const Term *with_log_limits(Kernel *k, const Term *x, const Term *logarithm) {
    double smallest_normal = ldexp(1, 1 - format_of(x)->bias);
    const Term *result = SELECT(k, LESS(k, x, INFINITY), logarithm, x);
    result = SELECT(k, LESS(k, x, smallest_normal), -INFINITY, result);
    return SELECT(k, LESS(k, x, 0), NAN, result);
}

// log m = 2 atanh(z / 2) = z + z^3 / 12 + ..., where z = 2 (m - 1) / (m + 1).
Pair log_pair(Kernel *k, const Term *x) {
    Decomposed parts = decompose(k, x);
    const Term *f = SUB(k, parts.mantissa, 1);
    const Term *inverse = DIV(k, 2, ADD(k, parts.mantissa, 1));
    const Term *z = MUL(k, f, inverse);
    const Term *z_low = MUL(k, FMA(k, MUL(k, z, -0.5), f, SUB(k, f, z)), inverse);

    Pair twelfth = pair_constant(k, &split_twelfth, x->dtype);
    Pair square = exact_product(k, z, z);
    Pair cube = exact_product(k, square.high, z);
    Pair cubic = exact_product(k, cube.high, twelfth.high);
    const Term *slope = FMA(k, FMA(k, square.high, 1.0 / 16, 0.25), square.high, 1);
    const Term *tail = approximate(k, &fit_log_pair_tail, square.high);
    const Term *low = FMA(k, z_low, slope, cubic.low);
    low = FMA(k, FMA(k, square.low, z, cube.low), twelfth.high, low);
    low = FMA(k, cube.high, FMA(k, tail, square.high, twelfth.low), low);

    Pair ln2 = pair_constant(k, &split_ln2, x->dtype);
    Pair first = exact_sum(k, MUL(k, parts.exponent, ln2.high), z);
    Pair second = exact_sum(k, first.high, cubic.high);
    low = ADD(k, FMA(k, parts.exponent, ln2.low, ADD(k, first.low, second.low)), low);
    return exact_sum(k, second.high, low);
}
