// The error function, its complement and its inverse.
#include "common/primitives/special/descriptor.h"

#include <math.h>

// Newton's method on a concave function, so that it converges from the first step: on erf near 0,
// and on log(erfc) in the tail, where erf has no digits left.
static long double inverse_erf(long double y) {
    long double size = fabsl(y);
    if (!(size < 1))
        return size == 1 ? y * INFINITY : NAN;
    bool tail = size > 0.5L;
    long double x = tail ? sqrtl(-logl(1 - size)) : 0;
    for (int i = 0; i < 7; i++) {
        long double slope = M_2_SQRTPIl * expl(-x * x);
        long double value = tail ? erfcl(x) : erfl(x);
        x += (tail ? value * logl(value / (1 - size)) : size - value) / slope;
    }
    return copysignl(x, y);
}

COMPUTE(erf, erf(x[0].real))
COMPUTE(erfc, erfcl(x[0].real))
COMPUTE(erfinv, inverse_erf(x[0].real))

SPECIAL(erf, 1, .kinds = KIND_FLOAT);
SPECIAL(erfc, 1, .kinds = KIND_FLOAT);
SPECIAL(erfinv, 1, .kinds = KIND_FLOAT);
