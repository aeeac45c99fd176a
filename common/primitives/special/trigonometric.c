// Sine, cosine and the angle of a point.
#include "common/primitives/special/descriptor.h"
#include "common/primitives/special/reduction.h"

#include <math.h>

COMPUTE(sin, sin(x[0].real))
COMPUTE(cos, cos(x[0].real))
COMPUTE(atan2, atan2(x[0].real, x[1].real))

static const Term *expand_sin(Kernel *k, const Term *const *operands) {
    const Term *sine = angle_sine(k, reduce_radians(k, FABS(k, operands[0])));
    return flip_sign(k, sine, sign_bit_of(k, operands[0]));
}

static const Term *expand_cos(Kernel *k, const Term *const *operands) {
    return angle_cosine(k, reduce_radians(k, FABS(k, operands[0])));
}

// The angle within the first octant, reflected into the point's own.
static const Term *expand_atan2(Kernel *k, const Term *const *operands) {
    const Term *y = operands[0], *x = operands[1];
    const Term *rise = FABS(k, y), *run = FABS(k, x);
    const Term *steep = LESS(k, run, rise);
    const Term *t = DIV(k, SELECT(k, steep, run, rise), SELECT(k, steep, rise, run));
    // On the diagonal the quotient may be 0 / 0 or infinity / infinity.
    const Term *diagonal = term_convert(k, LESS(k, 0, rise), t->dtype);
    t = SELECT(k, EQUAL(k, rise, run), diagonal, t);
    const Term *square = MUL(k, t, t);
    const Term *angle = FMA(k, MUL(k, approximate(k, &fit_atan_tail, square), square), t, t);
    angle = SELECT(k, steep, SUB(k, M_PI_2, angle), angle);
    angle = SELECT(k, LESS(k, bits_of(k, x), 0), SUB(k, M_PI, angle), angle);
    return negative_with(k, angle, y);
}

SPECIAL(sin, 1, .kinds = KIND_INEXACT, .cost = 50);
SPECIAL(cos, 1, .kinds = KIND_INEXACT, .cost = 50);
SPECIAL(atan2, 2, .kinds = KIND_FLOAT, .cost = 28);
