// Windows that slide over images, [N, S..., C], where S are the spatial axes.
#pragma once

#include "common/ir/formulas.h"

static inline Dims spatial_part(Dims shape) {
    return dims_slice(shape, 1, shape.rank - 1);
}

static inline Dims framed(int64_t batch, Dims spatial, int64_t channels) {
    return dims_join(dims_join(DIMS(batch), spatial), DIMS(channels));
}

// Each has an entry for each spatial axis.
typedef struct {
    Dims image;
    Dims window;
    Dims strides;
    Dims dilations;
    Dims low; // the padding
    Dims high;
    Dims output;
} Sliding;

// How a node whose attributes have strides, dilations, low and high slides over an operand.
Sliding sliding_of(const Node *node, int operand, Dims window);

// Those four, with the window as their shape.
Attributes sliding_attributes(const Sliding *sliding);

// [N, output..., C, window...]: the windows of x, padded with the scalar `fill`.
Value *build_windows(Builder *b, Value *x, Value *fill, const Sliding *sliding);

// The windows, which are the axes after the channels, reduced.
Value *build_reduce_windows(Builder *b, Value *windows, Combiner combiner);

// [N, output..., C]: where each window's first largest element lies in its image, as a row-major
// index into S. Padding is never chosen; a window of nothing else gives the highest integer.
Value *build_places_of_largest(Builder *b, Value *windows, const Sliding *sliding);
