// Reduces angles of any size exactly, and takes the sine and cosine of the result.
#include "common/primitives/special/reduction.h"

#include <math.h>

// In float64, with the row of 2 / pi that suits the size of x.
static Angle reduce_float32(Kernel *k, const Term *x) {
    const Term *wide = term_convert(k, x, DTYPE_F64);
    const Term *high = term_real(k, DTYPE_F64, quarter_turn_rows[0].high);
    const Term *low = term_real(k, DTYPE_F64, quarter_turn_rows[0].low);
    for (int i = 1; i < QUARTER_TURN_ROWS; i++) {
        const Term *below = LESS(k, x, quarter_turn_rows[i].from);
        high = SELECT(k, below, high, quarter_turn_rows[i].high);
        low = SELECT(k, below, low, quarter_turn_rows[i].low);
    }
    double rounder = format_of(wide)->rounder;
    const Term *rounded = FMA(k, wide, high, rounder);
    const Term *rest = FMA(k, wide, low, FMA(k, wide, high, SUB(k, rounder, rounded)));
    return (Angle){term_convert(k, bits_of(k, rounded), DTYPE_I32),
                   term_convert(k, MUL(k, rest, M_PI_2), DTYPE_F32)};
}

// The upper 64 bits of a product of unsigned integers, where x < 2^63.
static const Term *multiply_high(Kernel *k, const Term *x, const Term *y) {
    const Term *x_low = AND(k, x, UINT32_MAX), *x_high = SHIFT_RIGHT(k, x, 32);
    const Term *y_low = AND(k, y, UINT32_MAX), *y_high = SHIFT_RIGHT(k, y, 32);
    const Term *first = ADD(k, MUL(k, x_low, y_high), SHIFT_RIGHT(k, MUL(k, x_low, y_low), 32));
    const Term *second = ADD(k, MUL(k, x_high, y_low), AND(k, first, UINT32_MAX));
    const Term *carries = ADD(k, SHIFT_RIGHT(k, first, 32), SHIFT_RIGHT(k, second, 32));
    return ADD(k, MUL(k, x_high, y_high), carries);
}

enum {
    WINDOW_WORDS = 3
};

// The 192 bits of turn_words from bit `start` on. A shifter made of selections moves them to the
// front, so that no lane reads memory of its own.
static void window_of_turn(Kernel *k, const Term *start, const Term *window[WINDOW_WORDS]) {
    const Term *words[TURN_WORDS];
    for (int i = 0; i < TURN_WORDS; i++)
        words[i] = term_constant(k, DTYPE_U64, (Scalar){.bits = turn_words[i]});
    for (int step = 16; step > 0; step /= 2) {
        const Term *stays = EQUAL(k, AND(k, start, 64 * step), 0);
        for (int i = 0; i < WINDOW_WORDS + step && i + step < TURN_WORDS; i++)
            words[i] = SELECT(k, stays, words[i], words[i + step]);
    }
    const Term *rest = term_unary(k, &prim_bit_not, start); // 63 - start, modulo 64
    for (int i = 0; i < WINDOW_WORDS; i++)
        window[i] = OR(k, SHIFT_LEFT(k, words[i], start),
                       SHIFT_RIGHT(k, SHIFT_RIGHT(k, words[i + 1], 1), rest));
}

// digits * 2^exponent, for unsigned digits below 2^52.
static const Term *scaled_digits(Kernel *k, const Term *digits, int exponent) {
    const Term *unit = term_real(k, DTYPE_F64, ldexp(1, 52 + exponent));
    const Term *bits = OR(k, digits, term_bitcast(k, unit, DTYPE_U64));
    return SUB(k, term_bitcast(k, bits, DTYPE_F64), unit);
}

// Payne and Hanek's method: the fraction of x / (2 pi), as a 128-bit integer.
static Angle reduce_float64(Kernel *k, const Term *x) {
    const Term *bits = term_bitcast(k, x, DTYPE_U64);
    const Term *mantissa = OR(k, AND(k, bits, 0x1p52 - 1), 0x1p52);
    const Term *window[WINDOW_WORDS];
    window_of_turn(k, SUB(k, SHIFT_RIGHT(k, bits, 52), 1023 + 52 - 64), window);
    const Term *middle = MUL(k, mantissa, window[1]);
    const Term *low = ADD(k, middle, multiply_high(k, mantissa, window[2]));
    const Term *high = ADD(k, MUL(k, mantissa, window[0]), multiply_high(k, mantissa, window[1]));
    high = SELECT(k, LESS(k, low, middle), ADD(k, high, 1), high);

    // With an eighth of a turn added, the top two bits are the nearest quadrant.
    high = ADD(k, high, 0x1p61);
    const Term *next = OR(k, SHIFT_LEFT(k, AND(k, high, 1023), 12), SHIFT_RIGHT(k, low, 52));
    const Term *quarters = scaled_digits(k, SHIFT_RIGHT(k, SHIFT_LEFT(k, high, 2), 12), -52);
    Pair sum = exact_sum(k, SUB(k, quarters, 0.5), scaled_digits(k, next, -74));
    const Term *last = ADD(k, sum.low, scaled_digits(k, AND(k, low, 0x1p52 - 1), -126));
    Pair half_pi = pair_constant(k, &split_half_pi, DTYPE_F64);
    const Term *rest = FMA(k, last, half_pi.high, MUL(k, sum.high, half_pi.low));
    rest = FMA(k, x, 0, FMA(k, sum.high, half_pi.high, rest));

    const Term *small = LESS(k, x, M_PI_4);
    const Term *quadrant = term_bitcast(k, SHIFT_RIGHT(k, high, 62), DTYPE_I64);
    return (Angle){SELECT(k, small, 0, quadrant), SELECT(k, small, x, rest)};
}

Angle reduce_radians(Kernel *k, const Term *x) {
    return x->dtype == DTYPE_F32 ? reduce_float32(k, x) : reduce_float64(k, x);
}

Angle reduce_half_turns(Kernel *k, const Term *x) {
    double rounder = format_of(x)->rounder;
    const Term *within_turn = FMA(k, ROUND(k, MUL(k, x, 0.5)), -2, x);
    const Term *rounded = FMA(k, within_turn, 2, rounder);
    const Term *rest = FMA(k, within_turn, 2, SUB(k, rounder, rounded));
    Pair half_pi = pair_constant(k, &split_half_pi, x->dtype);
    return (Angle){bits_of(k, rounded), FMA(k, rest, half_pi.high, MUL(k, rest, half_pi.low))};
}

const Term *angle_sine(Kernel *k, Angle angle) {
    const Term *r = angle.rest, *square = MUL(k, r, r);
    const Term *sine = FMA(k, MUL(k, approximate(k, &fit_sin_tail, square), square), r, r);
    const Term *cosine = FMA(k, approximate(k, &fit_cos_tail, square), square, 1);
    const Term *value = SELECT(k, EQUAL(k, AND(k, angle.quadrant, 1), 0), sine, cosine);
    int to_sign_bit = 8 * dtype_bytes(r->dtype) - 2;
    return flip_sign(k, value, SHIFT_LEFT(k, AND(k, angle.quadrant, 2), to_sign_bit));
}

const Term *angle_cosine(Kernel *k, Angle angle) {
    return angle_sine(k, (Angle){ADD(k, angle.quadrant, 1), angle.rest});
}
