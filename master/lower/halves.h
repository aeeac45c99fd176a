// Products take 16-bit floats widened to float32. This finds them again, for a device that can
// multiply them as they are.
#pragma once

#include "common/ir/compose.h"

// What is made of a constant is worked out now, and not in each step.
Value *folded_if(bool is_constant, Builder *b, Value *value);

// The float32 value in `dtype`, if it was widened from that and then only moved, or is a constant
// that it holds exactly; else NULL.
Value *narrowed(Builder *b, Value *value, DType dtype);

// Narrows both factors, or neither.
bool narrow_factors(Builder *b, Value *factors[2], DType dtype);
