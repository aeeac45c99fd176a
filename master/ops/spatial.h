// What convolutions and pools share: the data format, and how a window slides over an image.
// Lowerings work with channels last: [N, S..., C], where S are the spatial axes.
#pragma once

#include "master/ops/op.h"

bool op_channels_first(Op *op); // by the attribute "data_format"

// Between the op's data format and channels last.
Value *op_to_channels_last(Op *op, Value *x);
Value *op_from_channels_last(Op *op, Value *x);

// The entries for S of a list that has one for every axis, in the op's data format. They must be
// positive, and the other two must be 1. `name` is for messages.
Dims op_spatial_entries(Op *op, Dims list, int spatial_axes, const char *name);

Dims op_shape_channels_last(Op *op, Dims shape);

// The input, which has this many spatial axes, with channels last.
Value *op_input_image(Op *op, int input, int spatial_axes);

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

// Completes the padding and the output of a Sliding from the attributes "padding" and, where that
// is EXPLICIT, "explicit_paddings".
Sliding op_slide(Op *op, Sliding sliding);

// An input, such as a gradient, that must have this type once its channels are last.
Value *op_input_image_of(Op *op, int input, Type type);

// [N, output..., C, window...]: the windows of x, padded with the scalar `fill`.
Value *build_windows(Builder *b, Value *x, Value *fill, const Sliding *sliding);

// The windows, which are the axes after the channels, reduced.
Value *build_reduce_windows(Builder *b, Value *windows, Combiner combiner);

// [N, output..., C]: where each window's first largest element lies in its image, as a row-major
// index into S. Padding is never chosen; a window of nothing else gives the highest integer.
Value *build_places_of_largest(Builder *b, Value *windows, const Sliding *sliding);
