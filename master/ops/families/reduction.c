// Reductions along axes.
#include "master/ops/op.h"

static Value *restore_axes(Op *op, Value *reduced, Dims axes) {
    for (int i = 0; op_flag(op, "keep_dims") && i < axes.rank; i++)
        reduced = build_insert_axis(op->b, reduced, (int)axes.at[i]);
    return reduced;
}

static Value *lower_reduce(Op *op) {
    Value *x = op_input(op, 0);
    Dims axes = op_input_axes(op, 1, rank_of(x));
    return restore_axes(op, build_reduce(op->b, x, axes, (Combiner)op->spec->variant), axes);
}

static Value *lower_mean(Op *op) {
    Value *x = op_input(op, 0);
    Dims axes = op_input_axes(op, 1, rank_of(x));
    return restore_axes(op, build_mean(op->b, x, axes), axes);
}

static Value *lower_norm(Op *op) {
    Builder *b = op->b;
    op_require_kind(op, 0, KIND_NUMBER);
    Value *given = op_input(op, 0), *x = build_widened(b, given);
    Dims axes = op_input_axes(op, 1, rank_of(x));
    DType real = is_kind(x, KIND_INTEGER) ? DTYPE_F64 : dtype_component(dtype_of(x));
    Value *squares = build_sum(b, build_multiply(b, x, build_conjugate(b, x)), axes);
    Value *norm = build_unary(b, &prim_sqrt, build_convert(b, squares, real));
    return restore_axes(op, build_convert(b, norm, dtype_of(given)), axes);
}

static Value *lower_arg_reduce(Op *op) {
    Value *x = op_input(op, 0);
    int axis = op_input_axis(op, 1, rank_of(x));
    op_require(op, extent_of(x, axis) > 0, "axis %d is empty", axis);
    if (axis_is_sized(x, axis))
        build_assert(op->b, build_less(op->b, build_int64(op->b, 0), x->sizes[axis]),
                     "the axis is empty");
    return build_arg_reduce(op->b, x, axis, (Combiner)op->spec->variant,
                            op_dtype(op, "output_type"));
}

#define REDUCTION "input reduction_indices", "output", "keep_dims=false"
#define ARG_REDUCTION "input dimension", "output", "output_type=int64"

const OpSpec reduction_ops[] = {
    {"All", REDUCTION, lower_reduce, OP_SIZED, .variant = COMBINE_MIN},
    {"Any", REDUCTION, lower_reduce, OP_SIZED, .variant = COMBINE_MAX},
    {"ArgMax", ARG_REDUCTION, lower_arg_reduce, OP_SIZED, .variant = COMBINE_MAX},
    {"ArgMin", ARG_REDUCTION, lower_arg_reduce, OP_SIZED, .variant = COMBINE_MIN},
    {"EuclideanNorm", REDUCTION, lower_norm, OP_SIZED},
    {"Max", REDUCTION, lower_reduce, OP_SIZED, .variant = COMBINE_MAX},
    {"Mean", REDUCTION, lower_mean, OP_SIZED},
    {"Min", REDUCTION, lower_reduce, OP_SIZED, .variant = COMBINE_MIN},
    {"Prod", REDUCTION, lower_reduce, OP_SIZED, .variant = COMBINE_PRODUCT},
    {"Sum", REDUCTION, lower_reduce, OP_SIZED, .variant = COMBINE_SUM},
    {NULL},
};
