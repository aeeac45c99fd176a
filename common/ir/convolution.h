// The gradients of a convolution that is not empty, for its gradient rule and for the ops that ask
// for them by name.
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

// It has the filter's elements in their order, but not its shape.
Value *build_filter_gradient(Builder *b, const Convolution *c, Value *x, Value *dy);
