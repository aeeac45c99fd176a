// TensorFlow's random numbers: Philox 4x32-10, and the distributions made from its words. Every
// element comes from the stream and its own row-major index, so no split changes it.
#pragma once

#include "master/ops/maths.h"

// uint64 scalars. Each value of the 128-bit counter gives a block of four 32-bit words.
typedef struct {
    Value *key;
    Value *counter_low;
    Value *counter_high;
} Stream;

// The stream of a stateless op, from its two seeds as uint64 scalars.
Stream stream_from_seeds(Builder *b, Value *first, Value *second);

// The stream from `blocks` blocks on. With a uint64 tensor, one stream for each element.
Stream stream_skip(Builder *b, Stream stream, Value *blocks);

Value *draw_bits(Builder *b, Stream stream, Type type);    // integers of 32 or 64 bits
Value *draw_uniform(Builder *b, Stream stream, Type type); // floats in [0, 1)
Value *draw_normal(Builder *b, Stream stream, Type type);
Value *draw_truncated_normal(Builder *b, Stream stream, Type type); // within two deviations

// int64[count]: the order that Fisher and Yates's shuffle gives. Takes a word for each element.
Value *draw_permutation(Builder *b, Stream stream, int64_t count);
