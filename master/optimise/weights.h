// Weights: constant inputs that lie in a checkpoint. The master never reads the large ones, and yet
// a step does no more work on them than on a frozen graph's constants.
#pragma once

#include "common/ir/ir.h"

// Turns the small ones, such as biases and batch norms' statistics, into constants, which fold.
bool read_small_weights(Program *program, Error *error);

// Whether a value is large weights, perhaps rearranged, converted or scaled by constants.
bool is_saved_weights(const Program *program, const Value *value);

// Takes what is computed from weights and constants alone out of the step. Each such value becomes
// a constant input with a recipe, which the workers follow once. Large constants that have been
// lifted count as weights.
bool precompute_weights(Program *program, Error *error);
