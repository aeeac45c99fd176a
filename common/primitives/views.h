#pragma once

#include "common/ir/ir.h"

// Whether the node is a reshape that only splits axes, and adds or drops axes of 1. Then its
// operand's index is an affine function of its result's, and a kernel can look through it.
bool reshape_is_affine(const Node *node);
bool shapes_only_split(Dims from, Dims to); // the same, of a reshape between these
