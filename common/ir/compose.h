// The builder's vocabulary. Each function adds one primitive or a few, and nothing where the
// result would be the operand itself. Axes are never negative.
#pragma once

#include "common/ir/builder.h"

// Constants. The tensor is borrowed, and outlives the program.
Value *build_constant(Builder *b, const Tensor *tensor);
Value *build_scalar(Builder *b, DType dtype, Scalar value);
Value *build_real(Builder *b, DType dtype, double value);     // converted to the dtype
Value *build_integer(Builder *b, DType dtype, int64_t value); // likewise
Value *build_integers(Builder *b, DType dtype, Dims values);  // a vector
Value *build_full(Builder *b, Type type, double value);
Value *build_iota(Builder *b, Type type, int axis);

// Elementwise, with NumPy's broadcasting. Dtypes are never promoted.
Value *build_elementwise(Builder *b, const Primitive *primitive, const Attributes *attributes,
                         Values operands);
Value *build_unary(Builder *b, const Primitive *primitive, Value *x);
Value *build_binary(Builder *b, const Primitive *primitive, Value *x, Value *y);
Value *build_add(Builder *b, Value *x, Value *y);
Value *build_subtract(Builder *b, Value *x, Value *y);
Value *build_multiply(Builder *b, Value *x, Value *y);
Value *build_divide(Builder *b, Value *x, Value *y);
Value *build_select(Builder *b, Value *condition, Value *if_true, Value *if_false);
Value *build_convert(Builder *b, Value *x, DType dtype);
Value *build_bitcast(Builder *b, Value *x, DType dtype); // of any size

// x, failing the step with the message wherever `ok` is false. See prim_check.
Value *build_check(Builder *b, Value *ok, Value *x, const char *format, ...) PRINTF_LIKE(4);

// `index`, failing the step wherever it is not in [0, size). `size` is an int64 scalar.
Value *build_check_index(Builder *b, Value *index, Value *size);

// Movement.
Value *build_broadcast(Builder *b, Value *x, Dims shape, Dims axes);
Value *build_broadcast_to(Builder *b, Value *x, Dims shape);     // aligns the last axes, as NumPy
Value *build_broadcast_like(Builder *b, Value *x, Value *model); // with model's run-time sizes
Value *build_reshape(Builder *b, Value *x, Dims shape);
Value *build_transpose(Builder *b, Value *x, Dims axes);
Value *build_slice(Builder *b, Value *x, Dims starts, Dims strides, Dims shape);
Value *build_slice_axis(Builder *b, Value *x, int axis, int64_t start, int64_t end);
Value *build_reverse(Builder *b, Value *x, Dims axes);
Value *build_pad(Builder *b, Value *x, Value *fill, Dims low, Dims high);
Value *build_concatenate(Builder *b, Values parts, int axis);
Value *build_gather(Builder *b, Value *x, Value *index, int axis, int batch_axes);
Value *build_gather_at(Builder *b, Value *x, Values indices, int axis, int batch_axes);

// Combining. `axes` may be in any order. 16-bit floats are combined in float32.
Value *build_reduce(Builder *b, Value *x, Dims axes, Combiner combiner);
Value *build_reduce_keeping(Builder *b, Value *x, Dims axes, Combiner combiner); // as axes of 1
Value *build_scan(Builder *b, Value *x, int axis, Combiner combiner, bool reverse);
Value *build_segment_reduce(Builder *b, Value *updates, Values indices, Dims shape,
                            Combiner combiner);
Value *build_scatter(Builder *b, Value *base, Value *updates, Values indices, Combiner combiner);
Value *build_dot(Builder *b, Value *x, Value *y, bool transpose_x, bool transpose_y);
Value *build_convolution(Builder *b, Value *x, Value *filter, const Attributes *attributes);

// The first index of the largest (COMBINE_MAX) or smallest element along an axis, passing over NaN.
Value *build_arg_reduce(Builder *b, Value *x, int axis, Combiner combiner, DType index_dtype);

typedef struct {
    Value *values;
    Value *indices; // int64
} TopK;

// The k largest along the last axis, best first.
TopK build_top_k(Builder *b, Value *x, int64_t k);

// The k largest distinct signed integers along the last axis, each with the last index that it has.
// Where there are fewer, the lowest integer and -1 follow.
TopK build_top_distinct(Builder *b, Value *x, int64_t k);
