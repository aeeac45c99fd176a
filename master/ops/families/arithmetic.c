// Elementwise arithmetic.
#include "master/ops/op.h"

static Value *nonzero_divisor(Builder *b, Value *y) {
    if (!is_kind(y, KIND_INTEGER))
        return y;
    return build_check(b, build_not_equal(b, y, build_like(b, y, 0)), y,
                       "integer division by zero");
}

static Value *divide(Builder *b, Value *x, Value *y) {
    return build_divide(b, x, nonzero_divisor(b, y));
}

static Value *truncate_mod(Builder *b, Value *x, Value *y) {
    return build_binary(b, &prim_remainder, x, nonzero_divisor(b, y));
}

// Whether a truncated division that left this remainder rounded upwards.
static Value *rounded_up(Builder *b, Value *remainder, Value *y) {
    Value *zero = build_like(b, y, 0);
    Value *negative = build_less(b, remainder, zero);
    Value *signs_differ = build_not_equal(b, negative, build_less(b, y, zero));
    return build_and(b, signs_differ, build_not_equal(b, remainder, zero));
}

static Value *floor_mod(Builder *b, Value *x, Value *y) {
    Value *remainder = truncate_mod(b, x, y);
    Value *adjust = rounded_up(b, remainder, y);
    return build_select(b, adjust, build_add(b, remainder, y), remainder);
}

static Value *floor_divide(Builder *b, Value *x, Value *y) {
    Value *quotient = divide(b, x, y);
    if (!is_kind(x, KIND_INTEGER))
        return build_unary(b, &prim_floor, quotient);
    Value *adjust = rounded_up(b, build_binary(b, &prim_remainder, x, y), y);
    return build_subtract(b, quotient, build_convert(b, adjust, dtype_of(x)));
}

static Value *divide_no_nan(Builder *b, Value *x, Value *y) {
    Value *zero = build_like(b, y, 0);
    Value *by_zero = build_equal(b, y, zero);
    return build_select(b, by_zero, zero, build_divide(b, x, y));
}

static Value *squared_difference(Builder *b, Value *x, Value *y) {
    Value *difference = build_subtract(b, x, y);
    return build_multiply(b, build_conjugate(b, difference), difference);
}

static Value *rsqrt(Builder *b, Value *x) {
    Value *root = build_unary(b, &prim_sqrt, build_widened(b, x));
    return build_convert(b, build_reciprocal(b, root), dtype_of(x));
}

static Value *lower_add_n(Op *op) {
    Value *sum = op_input(op, 0);
    for (int i = 1; i < op->inputs.count; i++) {
        Value *term = op_input(op, i);
        op_require(op, dims_equal(shape_of(sum), shape_of(term)), "the shapes must be the same");
        sum = build_add(op->b, sum, term);
    }
    return sum;
}

const OpSpec arithmetic_ops[] = {
    {"Abs", "x", "y", "", lower_unary, OP_SIZED, &prim_abs},
    {"Add", "x y", "z", "", lower_binary, OP_SIZED, &prim_add},
    {"AddN", "inputs*N", "sum", "", lower_add_n},
    {"AddV2", "x y", "z", "", lower_binary, OP_SIZED, &prim_add},
    {"Ceil", "x", "y", "", lower_unary, OP_SIZED, &prim_ceil},
    {"Div", "x y", "z", "", lower_binary, OP_SIZED, .binary = divide},
    {"DivNoNan", "x y", "z", "", lower_binary, OP_SIZED, .binary = divide_no_nan},
    {"Exp", "x", "y", "", lower_unary, OP_SIZED, &prim_exp},
    {"Floor", "x", "y", "", lower_unary, OP_SIZED, &prim_floor},
    {"FloorDiv", "x y", "z", "", lower_binary, OP_SIZED, .binary = floor_divide},
    {"FloorMod", "x y", "z", "", lower_binary, OP_SIZED, .binary = floor_mod},
    {"Log", "x", "y", "", lower_unary, OP_SIZED, &prim_log},
    {"Maximum", "x y", "z", "", lower_binary, OP_SIZED, &prim_maximum},
    {"Minimum", "x y", "z", "", lower_binary, OP_SIZED, &prim_minimum},
    {"Mul", "x y", "z", "", lower_binary, OP_SIZED, &prim_multiply},
    {"Neg", "x", "y", "", lower_unary, OP_SIZED, &prim_negate},
    {"RealDiv", "x y", "z", "", lower_binary, OP_SIZED, .binary = divide},
    {"Reciprocal", "x", "y", "", lower_unary, OP_SIZED, .unary = build_reciprocal},
    {"Rsqrt", "x", "y", "", lower_unary, OP_SIZED, .unary = rsqrt},
    {"Sqrt", "x", "y", "", lower_unary, OP_SIZED, &prim_sqrt},
    {"Square", "x", "y", "", lower_unary, OP_SIZED, .unary = build_square},
    {"SquaredDifference", "x y", "z", "", lower_binary, OP_SIZED, .binary = squared_difference},
    {"Sub", "x y", "z", "", lower_binary, OP_SIZED, &prim_subtract},
    {NULL},
};
