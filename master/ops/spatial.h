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

// Each has an entry for each spatial axis.
typedef struct {
    Dims window;
    Dims strides;
    Dims dilations;
    Dims low; // the padding
    Dims high;
    Dims output;
} Sliding;

// Completes the padding and the output of a Sliding from the attributes "padding" and, where that
// is EXPLICIT, "explicit_paddings". `image` has the extents of S.
Sliding op_slide(Op *op, Dims image, Sliding sliding);

// [N, output..., C, window...]: the windows of x, padded with the scalar `fill`.
Value *build_windows(Builder *b, Value *x, Value *fill, const Sliding *sliding);
