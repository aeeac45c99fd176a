// The exponential, and the functions that are made from it.
#include "common/primitives/special/descriptor.h"

#include <math.h>

COMPUTE(exp, exp(x[0].real))
COMPUTE(expm1, expm1(x[0].real))
COMPUTE(tanh, tanhl(x[0].real))
COMPUTE(sigmoid, 1 / (1 + expl(-x[0].real)))
COMPUTE(softplus, fmax(x[0].real, 0) + log1pl(expl(-fabs(x[0].real))))

SPECIAL(exp, 1, .kinds = KIND_INEXACT);
SPECIAL(expm1, 1, .kinds = KIND_INEXACT);
SPECIAL(tanh, 1, .kinds = KIND_INEXACT);
SPECIAL(sigmoid, 1, .kinds = KIND_INEXACT);
SPECIAL(softplus, 1, .kinds = KIND_FLOAT);
