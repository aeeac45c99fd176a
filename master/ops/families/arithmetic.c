// Elementwise arithmetic.
#include "common/ir/functions.h"
#include "common/ir/marks.h"
#include "master/ops/maths.h"
#include "master/ops/sized_shapes.h"
#include "master/ops/tensor_list.h"

#include <math.h>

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

static Value *add_lists(Op *op) {
    const TensorList *sum = op_input_list(op, 0);
    for (int i = 1; i < op->inputs.count; i++)
        sum = list_add(op->b, sum, op_input_list(op, i));
    return op_output_list(op, sum);
}

static Value *lower_add_n(Op *op) {
    if (op_input_edge(op, 0).kind == EDGE_LIST)
        return add_lists(op);
    Values terms = build_sized_alike(op->b, op_inputs(op, 0, op->inputs.count), -1);
    Value *sum = terms.count > 0 ? terms.at[0] : op_input(op, 0);
    for (int i = 1; i < terms.count; i++) {
        Value *term = terms.at[i];
        op_require(op, dims_equal(shape_of(sum), shape_of(term)), "the shapes must be the same");
        sum = build_add(op->b, sum, term);
    }
    return sum;
}

static Value *truncate_divide(Builder *b, Value *x, Value *y) {
    Value *quotient = divide(b, x, y);
    if (is_kind(x, KIND_INTEGER))
        return quotient;
    return build_copy_sign(b, build_unary(b, &prim_floor, build_magnitude(b, quotient)), quotient);
}

static Value *multiply_no_nan(Builder *b, Value *x, Value *y) {
    return build_override(b, build_is(b, y, 0), 0, build_multiply(b, x, y));
}

static Value *xdivy(Builder *b, Value *x, Value *y) {
    return build_select(b, build_is(b, x, 0), x, build_divide(b, x, y));
}

static Value *round_to_even(Builder *b, Value *x) {
    return is_kind(x, KIND_INTEGER) ? x : build_unary(b, &prim_round, x);
}

// Squares and multiplies, for every bit that the exponent may have.
static Value *integer_power(Builder *b, Value *x, Value *y) {
    Value *exponent = build_check(b, build_not(b, build_below(b, y, 0)), y,
                                  "integers to negative integer powers are not allowed");
    Value *result = build_like(b, x, 1);
    for (int bit = 8 * dtype_bytes(dtype_of(x)) - 1; bit >= 0; bit--) {
        result = build_square(b, result);
        Value *is_clear = build_is(b, build_masked(b, exponent, UINT64_C(1) << bit), 0);
        result = build_select(b, is_clear, result, build_multiply(b, result, x));
    }
    return result;
}

static Value *power(Builder *b, Value *x, Value *y) {
    if (is_kind(x, KIND_INTEGER))
        return integer_power(b, x, y);
    return build_binary(b, &prim_pow, x, y);
}

// Floats of one sign are in the order of their bits.
static Value *next_after(Builder *b, Value *x, Value *y) {
    Value *bits = build_float_bits(b, x);
    Value *outwards = build_not_equal(b, build_less(b, x, y), build_below(b, bits, 0));
    Value *next = build_select(b, outwards, build_plus(b, bits, 1), build_plus(b, bits, -1));
    Value *least = build_float_bits(b, build_copy_sign(b, build_like(b, x, 0), y));
    Value *is_zero = build_is(b, build_shift_left(b, bits, 1), 0);
    next = build_select(b, is_zero, build_plus(b, least, 1), next);
    Value *result = build_select(b, build_equal(b, x, y), y, build_bitcast(b, next, dtype_of(x)));
    result = build_override(b, build_or(b, build_is_nan(b, x), build_is_nan(b, y)), NAN, result);
    return build_with_gradient_of(b, result, x);
}

static Value *lower_next_after(Op *op) {
    op_require_alike(op, 0, 2, KIND_FLOAT);
    return lower_binary(op);
}

static Value *lower_clip(Op *op) {
    Builder *b = op->b;
    Value *low = build_unsized(b, op_input(op, 1)), *high = build_unsized(b, op_input(op, 2));
    Value *x =
        rank_of(low) + rank_of(high) == 0 ? op_input(op, 0) : build_unsized(b, op_input(op, 0));
    for (int i = 1; i < 3; i++) {
        Dims shape = shape_of(i == 1 ? low : high);
        op_require(op, shape.rank == 0 || dims_equal(shape, shape_of(x)),
                   "%s must be a scalar or have the input's shape", op_input_name(op, i));
    }
    if (!is_kind(x, KIND_COMPLEX))
        return build_clamp(b, x, low, high);
    Value *(*const parts[])(Builder *, Value *) = {build_real_part, build_imaginary_part};
    Value *clipped[2];
    for (int i = 0; i < 2; i++)
        clipped[i] = build_clamp(b, parts[i](b, x), parts[i](b, low), parts[i](b, high));
    return build_complex(b, clipped[0], clipped[1]);
}

// Gradients, from the forward op's result y.

static Value *reciprocal_gradient(Builder *b, Value *y, Value *dy) {
    Value *factor = build_conjugate(b, y);
    return build_multiply(b, build_multiply(b, build_negate(b, dy), factor), factor);
}

static Value *sqrt_gradient(Builder *b, Value *y, Value *dy) {
    return build_divide(b, build_times(b, dy, 0.5), build_conjugate(b, y));
}

static Value *rsqrt_gradient(Builder *b, Value *y, Value *dy) {
    Value *factor = build_conjugate(b, y);
    return build_multiply(b, build_times(b, build_multiply(b, dy, factor), -0.5),
                          build_square(b, factor));
}

const OpSpec arithmetic_ops[] = {
    {"Abs", "x", "y", "", lower_unary, OP_SIZED, &prim_abs},
    {"AccumulateNV2", "inputs*N", "sum", "", lower_add_n, OP_SIZED},
    {"Add", "x y", "z", "", lower_binary, OP_SIZED, &prim_add},
    {"AddN", "inputs*N", "sum", "", lower_add_n, OP_SIZED},
    {"AddV2", "x y", "z", "", lower_binary, OP_SIZED, &prim_add},
    {"Ceil", "x", "y", "", lower_unary, OP_SIZED, &prim_ceil},
    {"ClipByValue", "t clip_value_min clip_value_max", "output", "", lower_clip, OP_SIZED},
    {"Div", "x y", "z", "", lower_binary, OP_SIZED, .binary = divide},
    {"DivNoNan", "x y", "z", "", lower_binary, OP_SIZED, .binary = divide_no_nan},
    {"Floor", "x", "y", "", lower_unary, OP_SIZED, &prim_floor},
    {"FloorDiv", "x y", "z", "", lower_binary, OP_SIZED, .binary = floor_divide},
    {"FloorMod", "x y", "z", "", lower_binary, OP_SIZED, .binary = floor_mod},
    {"Inv", "x", "y", "", lower_unary, OP_SIZED, .unary = build_reciprocal},
    GRADIENT("InvGrad", "y dy", "z", KIND_INEXACT, .binary = reciprocal_gradient),
    {"Maximum", "x y", "z", "", lower_binary, OP_SIZED, &prim_maximum},
    {"Minimum", "x y", "z", "", lower_binary, OP_SIZED, &prim_minimum},
    FORMULA("Mod", "x y", "z", KIND_REAL, .binary = truncate_mod),
    {"Mul", "x y", "z", "", lower_binary, OP_SIZED, &prim_multiply},
    FORMULA("MulNoNan", "x y", "z", KIND_INEXACT, .binary = multiply_no_nan),
    {"Neg", "x", "y", "", lower_unary, OP_SIZED, &prim_negate},
    {"NextAfter", "x1 x2", "output", "", lower_next_after, OP_SIZED, .binary = next_after},
    FORMULA("Pow", "x y", "z", KIND_NUMBER, .binary = power),
    {"RealDiv", "x y", "z", "", lower_binary, OP_SIZED, .binary = divide},
    {"Reciprocal", "x", "y", "", lower_unary, OP_SIZED, .unary = build_reciprocal},
    GRADIENT("ReciprocalGrad", "y dy", "z", KIND_INEXACT, .binary = reciprocal_gradient),
    FORMULA("Rint", "x", "y", KIND_FLOAT, .primitive = &prim_round),
    FORMULA("Round", "x", "y", KIND_REAL, .unary = round_to_even),
    {"Rsqrt", "x", "y", "", lower_unary, OP_SIZED, .unary = rsqrt},
    GRADIENT("RsqrtGrad", "y dy", "z", KIND_INEXACT, .binary = rsqrt_gradient),
    FORMULA("Sign", "x", "y", KIND_NUMBER, .unary = build_sign),
    {"Sqrt", "x", "y", "", lower_unary, OP_SIZED, &prim_sqrt},
    GRADIENT("SqrtGrad", "y dy", "z", KIND_INEXACT, .binary = sqrt_gradient),
    {"Square", "x", "y", "", lower_unary, OP_SIZED, .unary = build_square},
    {"SquaredDifference", "x y", "z", "", lower_binary, OP_SIZED, .binary = squared_difference},
    {"Sub", "x y", "z", "", lower_binary, OP_SIZED, &prim_subtract},
    {"TruncateDiv", "x y", "z", "", lower_binary, OP_SIZED, .binary = truncate_divide},
    FORMULA("TruncateMod", "x y", "z", KIND_REAL, .binary = truncate_mod),
    FORMULA("Xdivy", "x y", "z", KIND_INEXACT, .binary = xdivy),
    {NULL},
};
