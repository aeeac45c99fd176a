// A maximum pool's gradient, and an activation's behind it. Only a window's largest element gets
// any gradient, so the pooled value can decide in its place, and the image need not be kept.
#pragma once

#include "common/ir/sliding.h"

// [N, S..., C]: each element of dy[N, output..., C] added where its window of `image` is largest.
Value *build_unpool_to_largest(Builder *b, Value *dy, Value *image, Value *windows,
                               const Sliding *sliding);

// `gradient` times 1 or 0, as `is_open` says of each of the features.
Value *build_gated_gradient(Builder *b, Value *gradient, Value *features,
                            Value *(*is_open)(Builder *b, Value *features));
