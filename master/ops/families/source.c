// Constants, placeholders, and tensors made from a shape or a range.
#include "master/ops/host.h"
#include "master/ops/sized_shapes.h"
#include "master/ops/tensor_list.h"

#include <math.h>

static Value *lower_const(Op *op) {
    Builder *b = op->b;
    const AttrValue *value = op_attribute(op, "value", TENSORFLOW__ATTR_VALUE__VALUE_TENSOR);
    if (!value)
        return NULL;
    if (value->tensor->dtype == TENSORFLOW__DATA_TYPE__DT_STRING) {
        const Strings *strings = strings_from_proto(op->arena, value->tensor, b->error);
        b->failed = !strings;
        op_output_edge(op, strings_edge(strings));
        return NULL;
    }
    ShortTensor tensor;
    b->failed = !tensor_from_proto(op->arena, value->tensor, &tensor, b->error);
    if (b->failed)
        return NULL;
    Value *given = build_constant(b, tensor.given);
    int64_t count = tensor_count(tensor.given);
    if (count == dims_product(tensor.shape))
        return build_reshape(b, given, tensor.shape);
    if (count == 1)
        return build_broadcast_to(b, build_reshape(b, given, NO_DIMS), tensor.shape);
    Value *last = build_take(b, given, 0, count - 1);
    Value *whole = build_pad(b, given, last, DIMS(0), DIMS(dims_product(tensor.shape) - count));
    return build_reshape(b, whole, tensor.shape);
}

// A placeholder that is fed is never lowered.
static Value *lower_placeholder(Op *op) {
    return op_fail(op, "it has no value, and only a graph's own placeholders can be fed");
}

static Value *lower_fill(Op *op) {
    SizedShape shape = op_input_sized_shape(op, 0);
    op_require(op, dims_product(shape_of(op_input(op, 1))) == 1, "'value' must be a scalar");
    return build_broadcast_sized(op->b, build_reshape(op->b, op_input(op, 1), NO_DIMS), &shape);
}

static Value *lower_empty(Op *op) {
    op_require_rank(op, 0, 1, 1);
    Dims shape = op_input_shape(op, 0);
    if (op_data_type(op, "dtype") == TENSORFLOW__DATA_TYPE__DT_STRING)
        return op_output_strings(op, op_new_strings(op, shape));
    return build_full(op->b, (Type){op_dtype(op, "dtype"), shape}, 0);
}

static Value *lower_ones_like(Op *op) {
    return build_full_like(op->b, op_input(op, 0), 1);
}

static Value *lower_zeros_like(Op *op) {
    if (op_input_edge(op, 0).kind == EDGE_LIST)
        return op_output_list(op, list_zeros_like(op->b, op_input_list(op, 0)));
    return build_full_like(op->b, op_input(op, 0), 0);
}

// Negative if delta is zero or leads away from the limit.
static double range_length(Op *op) {
    DType dtype = dtype_of(op_input(op, 0));
    if (dtype_is(dtype, KIND_INTEGER)) {
        __int128 span = (__int128)op_input_int(op, 1) - op_input_int(op, 0);
        int64_t delta = op_input_int(op, 2);
        if (delta == 0 || (span != 0 && (span < 0) != (delta < 0)))
            return -1;
        __int128 steps = span / delta + (span % delta != 0);
        return (double)steps;
    }
    // TensorFlow counts in the dtype's own arithmetic.
    Scalar span = scalar_round(dtype, (Scalar){op_input_real(op, 1) - op_input_real(op, 0)});
    double delta = op_input_real(op, 2);
    double steps = scalar_round(dtype, (Scalar){span.real / delta}).real;
    return delta != 0 && (span.real == 0 || (span.real < 0) == (delta < 0)) && steps >= 0
               ? ceil(steps)
               : -1;
}

// Counts up in ones to a run-time size. Else NULL.
static Value *range_to_size(Op *op) {
    Builder *b = op->b;
    int64_t start, delta;
    SizedShape length;
    if (!constant_integer(b, op_input(op, 0), &start) || start < 0 ||
        !constant_integer(b, op_input(op, 2), &delta) || delta != 1 ||
        !find_sized_shape(b, op_input(op, 1), start, &length))
        return NULL;
    Value *steps = build_iota(b, (Type){dtype_of(op_input(op, 0)), length.capacity}, 0);
    return build_with_sizes(b, build_add(b, op_input(op, 0), steps), length.sizes);
}

static Value *lower_range(Op *op) {
    Builder *b = op->b;
    for (int i = 0; i < 3; i++)
        op_require_rank(op, i, 0, 0);
    Value *sized = range_to_size(op);
    if (sized)
        return sized;
    double length = range_length(op);
    op_require(op, length >= 0, "'delta' must lead from 'start' towards 'limit'");
    if (!op_require(op, length <= (double)MAX_TENSOR_BYTES, "the range is too long"))
        return NULL;
    Value *start = build_reshape(b, op_input(op, 0), NO_DIMS);
    Value *delta = build_reshape(b, op_input(op, 2), NO_DIMS);
    Value *steps = build_iota(b, (Type){dtype_of(start), DIMS((int64_t)length)}, 0);
    return build_add(b, start, build_multiply(b, steps, delta));
}

// The last element is exactly `stop`, unless it is also the first.
static Value *lower_linear_space(Op *op) {
    Builder *b = op->b;
    for (int input = 0; input < 3; input++)
        op_require_rank(op, input, 0, 0);
    int64_t count = op_input_int(op, 2);
    op_require(op, count > 0, "'num' must be positive");
    Value *start = build_widened(b, op_input(op, 0)), *stop = build_widened(b, op_input(op, 1));
    Value *steps = build_iota(b, (Type){dtype_of(start), DIMS(MAX(count, 1) - 1)}, 0);
    Value *delta =
        build_divide(b, build_subtract(b, stop, start), build_like(b, start, (double)count - 1));
    Value *front = build_add(b, start, build_multiply(b, steps, delta));
    Value *whole = build_pad(b, front, count > 1 ? stop : start, DIMS(0), DIMS(1));
    return build_convert(b, whole, dtype_of(op_input(op, 0)));
}

const OpSpec source_ops[] = {
    {"Const", "", "output", "value", lower_const},
    {"Empty", "shape", "output", "dtype", lower_empty},
    {"Fill", "dims value", "output", "", lower_fill},
    {"HostConst", "", "output", "value", lower_const},
    {"LinSpace", "start stop num", "output", "", lower_linear_space},
    {"OnesLike", "x", "y", "", lower_ones_like, OP_SIZED},
    {"Placeholder", "", "output", "", lower_placeholder},
    {"PlaceholderV2", "", "output", "", lower_placeholder},
    {"Range", "start limit delta", "output", "", lower_range},
    {"ZerosLike", "x", "y", "", lower_zeros_like, OP_SIZED},
    {NULL},
};
