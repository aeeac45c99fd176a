// Giving users' data the dtype that a graph wants, without changing what it says.
#pragma once

#include "common/tensor/shape.h"

// Whether converting may round: both are floats or complex, and `to` is the less precise.
bool conversion_rounds(DType to, DType from);

// Floats round to the nearest float, but not to infinity. Any other value must come through
// exactly. The error gives the first value that does not.
bool convert_elements(DType to, void *out, DType from, const void *in, int64_t count, Error *error);
