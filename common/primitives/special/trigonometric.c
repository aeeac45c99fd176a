// Sine, cosine and the angle of a point.
#include "common/primitives/special/descriptor.h"

#include <math.h>

COMPUTE(sin, sin(x[0].real))
COMPUTE(cos, cos(x[0].real))
COMPUTE(atan2, atan2(x[0].real, x[1].real))

SPECIAL(sin, 1, .kinds = KIND_INEXACT);
SPECIAL(cos, 1, .kinds = KIND_INEXACT);
SPECIAL(atan2, 2, .kinds = KIND_FLOAT);
