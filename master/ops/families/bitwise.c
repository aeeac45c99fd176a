// Operations on the bits of integers.
#include "master/ops/maths.h"

// The count is clamped to the width, where the primitives would wrap it.
static Value *lower_shift(Op *op) {
    Value *x = op_input(op, 0);
    Value *count = build_between(op->b, op_input(op, 1), 0, 8 * dtype_bytes(dtype_of(x)) - 1);
    return build_binary(op->b, op->spec->primitive, x, count);
}

static Value *population_count(Builder *b, Value *x) {
    return build_convert(b, build_unary(b, &prim_count_ones, x), DTYPE_U8);
}

const OpSpec bitwise_ops[] = {
    FORMULA("BitwiseAnd", "x y", "z", KIND_INTEGER, .primitive = &prim_bit_and),
    FORMULA("BitwiseOr", "x y", "z", KIND_INTEGER, .primitive = &prim_bit_or),
    FORMULA("BitwiseXor", "x y", "z", KIND_INTEGER, .primitive = &prim_bit_xor),
    FORMULA("Invert", "x", "y", KIND_INTEGER, .primitive = &prim_bit_not),
    {"LeftShift", "x y", "z", "", lower_shift, OP_SIZED, &prim_shift_left},
    FORMULA("PopulationCount", "x", "y", KIND_INTEGER, .unary = population_count),
    {"RightShift", "x y", "z", "", lower_shift, OP_SIZED, &prim_shift_right},
    {NULL},
};
