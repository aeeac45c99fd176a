// Comparisons, logic and selection.
#include "master/ops/maths.h"

#include <math.h>

static bool shapes_broadcast(const Value *x, const Value *y) {
    for (int axis = -1; axis >= -MIN(rank_of(x), rank_of(y)); axis--) {
        int64_t left = extent_of(x, axis), right = extent_of(y, axis);
        if (left != right && left != 1 && right != 1)
            return false;
    }
    return true;
}

static Value *lower_equality(Op *op) {
    if (op_flag(op, "incompatible_shape_error"))
        return lower_binary(op);
    Value *x = build_unsized(op->b, op_input(op, 0));
    Value *y = build_unsized(op->b, op_input(op, 1));
    if (shapes_broadcast(x, y))
        return build_binary(op->b, op->spec->primitive, x, y);
    return build_integer(op->b, DTYPE_BOOL, op->spec->primitive == &prim_not_equal);
}

static Value *lower_select_v2(Op *op) {
    Values inputs = op_inputs(op, 0, 3);
    return build_select(op->b, inputs.at[0], inputs.at[1], inputs.at[2]);
}

// The condition has the shape of the other two, or chooses whole rows, or is a scalar.
static Value *lower_select(Op *op) {
    Value *condition = op_input(op, 0), *t = op_input(op, 1), *e = op_input(op, 2);
    bool by_row = rank_of(condition) == 1 && rank_of(t) > 0;
    Dims chosen = by_row ? DIMS(extent_of(t, 0)) : shape_of(t);
    op_require(op, dims_equal(shape_of(t), shape_of(e)), "'t' and 'e' must have the same shape");
    op_require(op, rank_of(condition) == 0 || dims_equal(shape_of(condition), chosen),
               "'condition' must be a scalar, or match 't' or its first axis");
    if (by_row)
        condition = build_broadcast(op->b, condition, shape_of(t), DIMS(0));
    return build_select(op->b, condition, t, e);
}

#define EQUALITY "x y", "z", "incompatible_shape_error=true", lower_equality, OP_SIZED

static Value *is_infinite(Builder *b, Value *x) {
    return build_is(b, build_magnitude(b, x), INFINITY);
}

static Value *lower_approximate_equal(Op *op) {
    Value *x = op_input(op, 0), *y = op_input(op, 1);
    op_require(op, dims_equal(shape_of(x), shape_of(y)), "the shapes must be the same");
    Value *distance = build_magnitude(op->b, build_subtract(op->b, x, y));
    return build_below(op->b, distance, op_real(op, "tolerance"));
}

// Integers are compared as float32, as TensorFlow compares them.
static Value *lower_bucketize(Op *op) {
    Builder *b = op->b;
    Value *x = op_input(op, 0);
    op_require_kind(op, 0, KIND_REAL);
    DType dtype = dtype_of(x) == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
    Reals boundaries = op_reals(op, "boundaries");
    Tensor *table = tensor_create(op->arena, (Type){dtype, DIMS(boundaries.count)}, b->error);
    b->failed |= !table;
    for (int i = 0; table && i < boundaries.count; i++) {
        op_require(op, i == 0 || !(boundaries.at[i] < boundaries.at[i - 1]),
                   "the boundaries must be sorted");
        tensor_set(table, i, (Scalar){.real = boundaries.at[i]});
    }
    return table ? build_rank_among(b, build_constant(b, table), build_convert(b, x, dtype)) : NULL;
}

const OpSpec comparison_ops[] = {
    {"ApproximateEqual", "x y", "z", "tolerance=1e-5", lower_approximate_equal},
    {"Bucketize", "input", "output", "boundaries", lower_bucketize, OP_SIZED},
    {"Equal", EQUALITY, &prim_equal},
    {"Greater", "x y", "z", "", lower_binary, OP_SIZED, .binary = build_greater},
    {"GreaterEqual", "x y", "z", "", lower_binary, OP_SIZED, .binary = build_greater_equal},
    FORMULA("IsFinite", "x", "y", KIND_FLOAT, .unary = build_is_finite),
    FORMULA("IsInf", "x", "y", KIND_FLOAT, .unary = is_infinite),
    FORMULA("IsNan", "x", "y", KIND_FLOAT, .unary = build_is_nan),
    {"Less", "x y", "z", "", lower_binary, OP_SIZED, &prim_less},
    {"LessEqual", "x y", "z", "", lower_binary, OP_SIZED, &prim_less_equal},
    {"LogicalAnd", "x y", "z", "", lower_binary, OP_SIZED, &prim_bit_and},
    {"LogicalNot", "x", "y", "", lower_unary, OP_SIZED, &prim_bit_not},
    {"LogicalOr", "x y", "z", "", lower_binary, OP_SIZED, &prim_bit_or},
    {"NotEqual", EQUALITY, &prim_not_equal},
    {"Select", "condition t e", "output", "", lower_select},
    {"SelectV2", "condition t e", "output", "", lower_select_v2, OP_SIZED},
    {NULL},
};
