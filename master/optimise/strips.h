// A CPU's product copies a large right-hand factor into panels as it goes, which few rows do not
// repay. Weights that are used again and again can lie in strips instead, which are such panels.
#pragma once

#include "common/ir/compose.h"
#include "master/compile.h"

int64_t strip_width(DType dtype);

// From [K, N] to [strips, K, width], padded with zeros.
Value *build_strips(Builder *b, Value *weights);

// [M, columns], from x [M, K] and the strips of [K, columns].
Value *build_product_by_strips(Builder *b, Value *x, Value *strips, int64_t columns);

// The bytes that one pass may spend on rearranged copies of weights.
double room_for_copies(const Target *target);

// For products of few rows with constant or saved weights. The strips are then precomputed.
bool pack_constant_weights(Program *program, const Target *target, Error *error);
