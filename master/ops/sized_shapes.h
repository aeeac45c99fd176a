// Shapes that a graph makes from run-time sizes, as its gradients do from tf.shape(x). An op that
// takes one as it is needs no probe, and so no compilation for each new size.
#pragma once

#include "master/ops/op.h"

typedef struct {
    Dims capacity;
    Value *sizes[MAX_RANK]; // NULL for an entry that is constant
} SizedShape;

// False unless the integer vector or scalar has an entry that follows from a run-time size, and all
// others are constant. `least` is subtracted from each entry.
bool find_sized_shape(Builder *b, Value *entries, int64_t least, SizedShape *shape);

// An input that is the shape of a new tensor. As op_input_shape, with no sizes, if its capacity
// would be larger than the tensors that those sizes are from.
SizedShape op_input_sized_shape(Op *op, int input);

// Whether they are sure to be equal. Either may be NULL.
bool sizes_are_same(const Value *size, const Value *other);

// The parts, which keep their run-time sizes if all have them along the same axes, with the same
// capacities, and none along `axis`. That may be -1. Otherwise they are probed. In place.
Values build_sized_alike(Builder *b, Values parts, int axis);

// x repeated to the shape, or NULL if only a probe can tell whether it fits.
Value *build_broadcast_sized(Builder *b, Value *x, const SizedShape *shape);

// x in the shape, which may have a -1. NULL unless its elements stay where they are whatever the
// size: one axis has a size, before and after, and as many elements lie in front of it.
Value *build_reshape_sized(Builder *b, Value *x, SizedShape shape);
