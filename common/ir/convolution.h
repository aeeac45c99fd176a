// The gradients of a convolution that is not empty, for its gradient rule and for the ops that ask
// for them by name; and the order of channels that suits many small groups.
#pragma once

#include "common/ir/sliding.h"

typedef struct {
    Sliding sliding;
    int axes;
    int64_t groups;
    int64_t inputs; // channels in each group
    int64_t outputs;
    Type input; // with channels last
    Type output;
    bool is_empty; // nothing is multiplied
} Convolution;

Value *build_input_gradient(Builder *b, Convolution c, Value *filter, Value *dy);

// Whether vectors are fuller across a convolution's groups than along each one's outputs.
bool has_thin_groups(int64_t groups, int64_t outputs);

// From [..., G * C] to [..., C, G], stored.
Value *build_groups_last(Builder *b, Value *x, int64_t groups);

// [N, output..., W..., C, G]: the windows of images [N, S..., G * C], padded with zeros.
Value *build_group_windows(Builder *b, Value *x, const Sliding *sliding, int64_t groups);

// It has the filter's elements in their order, but not its shape.
Value *build_filter_gradient(Builder *b, const Convolution *c, Value *x, Value *dy);
