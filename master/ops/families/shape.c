// Asking for a shape, and changing one without moving elements.
#include "master/ops/sized_shapes.h"

#include <inttypes.h>

static Value *as_out_type(Op *op, Value *count) {
    DType dtype = op_dtype(op, "out_type");
    int64_t known;
    if (constant_integer(op->b, count, &known)) {
        op_require(op, dtype == DTYPE_I64 || known <= scalar_highest(dtype).integer,
                   "%" PRId64 " does not fit in %s", known, dtype_name(dtype));
        return build_integer(op->b, dtype, known);
    }
    return build_convert(op->b, count, dtype);
}

// Without run-time sizes, for inputs that need not be tensors.
static Dims capacity_of(Op *op, int input) {
    Edge edge = op_input_edge(op, input);
    bool is_variable = op->spec->variant;
    return edge.kind == EDGE_TENSOR || is_variable ? shape_of(op_input(op, input)) : NO_DIMS;
}

static Value *sized_input(Op *op, int input) {
    Edge edge = op->inputs.at[input];
    return edge.kind == EDGE_TENSOR && has_run_time_size(edge.tensor) ? edge.tensor : NULL;
}

static Value *shape_vector(Op *op, int input) {
    Value *x = sized_input(op, input);
    if (x) {
        Values sizes = NO_VALUES;
        for (int axis = 0; axis < rank_of(x); axis++)
            LIST_PUSH(op->arena, &sizes, as_out_type(op, build_size(op->b, x, axis)));
        return build_stack(op->b, sizes, 0);
    }
    Dims shape = capacity_of(op, input);
    DType dtype = op_dtype(op, "out_type");
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.at[axis] > INT32_MAX)
            as_out_type(op, build_int64(op->b, shape.at[axis]));
    return build_integers(op->b, dtype, shape);
}

static Value *lower_shape(Op *op) {
    for (int i = 0; i < op->inputs.count; i++)
        op_output(op, shape_vector(op, i));
    return NULL;
}

static Value *lower_rank(Op *op) {
    return build_integer(op->b, DTYPE_I32, capacity_of(op, 0).rank);
}

static Value *lower_size(Op *op) {
    Value *x = sized_input(op, 0);
    return as_out_type(op, x ? build_count(op->b, x, dims_sequence(0, rank_of(x)))
                             : build_int64(op->b, dims_product(capacity_of(op, 0))));
}

// `shape`, with its -1 worked out so that it holds `count` elements.
static Dims resolve_shape(Op *op, Dims shape, int64_t count) {
    Dims asked = shape;
    int unknown = dims_find(shape, -1);
    if (unknown >= 0)
        shape.at[unknown] = 1;
    Error invalid;
    if (!op_require(op, type_check((Type){DTYPE_U8, shape}, &invalid), "%s is not a valid shape",
                    dims_text(asked).text))
        return NO_DIMS;
    if (unknown >= 0 && dims_product(shape) > 0)
        shape.at[unknown] = count / dims_product(shape);
    op_require(op, dims_product(shape) == count, "%" PRId64 " elements do not fit the shape %s",
               count, dims_text(asked).text);
    return shape;
}

// Where a shape has both -1 and 0, the -1 follows from the sizes that are not 0.
static Dims resolve_reshape(Op *op, Dims from, Dims to) {
    int unknown = dims_find(to, -1);
    if (unknown < 0 || dims_find(to, 0) < 0 || dims_product(from) > 0)
        return resolve_shape(op, to, dims_product(from));
    Dims filled = to;
    for (int i = 0; i < MAX_RANK; i++) {
        from.at[i] += from.at[i] == 0;
        filled.at[i] += filled.at[i] == 0;
    }
    to.at[unknown] = resolve_shape(op, filled, dims_product(from)).at[unknown];
    return to;
}

// NULL if the result cannot keep a run-time size.
static Value *reshape_sized(Op *op, Value *x) {
    SizedShape shape;
    if (op_input_is_constant(op, 1))
        shape = (SizedShape){op_input_dims(op, 1)};
    else if (!find_sized_shape(op->b, op_input(op, 1), 0, &shape))
        return NULL;
    return build_reshape_sized(op->b, x, shape);
}

static Value *lower_reshape(Op *op) {
    Value *sized = sized_input(op, 0) ? reshape_sized(op, op_input(op, 0)) : NULL;
    if (sized)
        return sized;
    Value *x = build_unsized(op->b, op_input(op, 0));
    return build_reshape(op->b, x, resolve_reshape(op, shape_of(x), op_input_dims(op, 1)));
}

static Value *lower_expand_dims(Op *op) {
    Value *x = op_input(op, 0);
    return build_insert_axis(op->b, x, op_input_axis(op, 1, rank_of(x) + 1));
}

static Value *lower_squeeze(Op *op) {
    Value *x = op_input(op, 0);
    Integers listed = op_ints(op, "squeeze_dims");
    unsigned chosen = 0;
    for (int i = 0; i < listed.count; i++)
        chosen |= 1U << op_axis(op, listed.at[i], rank_of(x));
    for (int axis = 0; axis < rank_of(x); axis++)
        if (axis_is_sized(x, axis) && (!chosen || chosen >> axis & 1))
            x = build_unsized(op->b, x);
    Dims axes = NO_DIMS;
    for (int axis = 0; axis < rank_of(x); axis++) {
        if (chosen ? !(chosen >> axis & 1) : extent_of(x, axis) != 1)
            continue;
        op_require(op, extent_of(x, axis) == 1, "axis %d has size %" PRId64 ", not 1", axis,
                   extent_of(x, axis));
        dims_append(&axes, axis);
    }
    return build_remove_axes(op->b, x, axes);
}

static Value *lower_broadcast_to(Op *op) {
    op_require_rank(op, 1, 1, 1);
    SizedShape shape = op_input_sized_shape(op, 1);
    Value *x = op_input(op, 0), *result = build_broadcast_sized(op->b, x, &shape);
    return result ? result
                  : build_broadcast_to(op->b, build_unsized(op->b, x), op_input_shape(op, 1));
}

const OpSpec shape_ops[] = {
    {"BroadcastTo", "input shape", "output", "", lower_broadcast_to, OP_SIZED},
    {"ExpandDims", "input dim", "output", "", lower_expand_dims, OP_SIZED},
    {"Rank", "input", "output", "", lower_rank, OP_SIZED},
    {"Reshape", "tensor shape", "output", "", lower_reshape, OP_SIZED},
    {"Shape", "input", "output", "out_type=int32", lower_shape, OP_SIZED},
    {"ShapeN", "input*N", "output*N", "out_type=int32", lower_shape, OP_SIZED},
    {"Size", "input", "output", "out_type=int32", lower_size, OP_SIZED},
    {"Squeeze", "input", "output", "squeeze_dims=", lower_squeeze, OP_SIZED},
    {"VariableShape", "input", "output", "out_type=int32", lower_shape, .variant = true},
    {NULL},
};
