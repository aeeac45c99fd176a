// Recognising and making constants. A splat is a constant whose elements are all the same; it is
// kept as a broadcast of one element.
#pragma once

#include "common/ir/builder.h"

// A larger constant becomes an input. A smaller one may be copied to where it is used.
enum {
    SMALL_CONSTANT_BYTES = 256
};

// The tensor if a constant node makes the value, else NULL.
const Tensor *stored_tensor(const Value *value);

// What a broadcast repeats; for any other value, the value itself.
Value *broadcast_source(Value *value);

// For values that are not complex.
bool splat_element(Value *value, Scalar *element);
Value *build_splat(Builder *b, Type type, Scalar element);
