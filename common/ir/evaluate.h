// Plain evaluation: whole tensors, one element at a time. It serves constant folding and is the
// reference in tests. It ignores layouts, and takes no complex arithmetic.
#pragma once

#include "common/ir/primitive.h"

// The results belong to `arena`.
bool evaluate_node(Arena *arena, const Node *node, const Tensor *const *operands,
                   const Tensor **results, Error *error);
bool evaluate_region(Arena *arena, const Region *region, const Tensor *const *arguments,
                     const Tensor **results, Error *error);

// The contents of a value that depends on no parameter. NULL if it depends on one, or on a loop,
// or if its evaluation fails or would be slow.
const Tensor *value_constant(Program *program, Value *value);
