// Logarithms.
#include "common/primitives/special/descriptor.h"

#include <math.h>

COMPUTE(log, log(x[0].real))
COMPUTE(log1p, log1p(x[0].real))
COMPUTE(pow, pow(x[0].real, x[1].real))

SPECIAL(log, 1, .kinds = KIND_INEXACT);
SPECIAL(log1p, 1, .kinds = KIND_INEXACT);
SPECIAL(pow, 2, .kinds = KIND_INEXACT);
