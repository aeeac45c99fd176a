// Comparisons, logic and selection.
#include "master/ops/op.h"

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

const OpSpec comparison_ops[] = {
    {"Equal", EQUALITY, &prim_equal},
    {"Greater", "x y", "z", "", lower_binary, OP_SIZED, .binary = build_greater},
    {"GreaterEqual", "x y", "z", "", lower_binary, OP_SIZED, .binary = build_greater_equal},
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
