// Identities that hold for every operand, zeros of either sign, infinities and NaN included.
// So x + 0.0 stays, since it turns -0 into 0, and so do x * 0.0 and x - x.
#include "master/optimise/constants.h"
#include "master/optimise/rules/rules.h"

#include <math.h>

static DType result_dtype(const Node *node) {
    return node_result(node)->type.dtype;
}

static Scalar number(DType dtype, double value) {
    return scalar_convert(DTYPE_F64, dtype, (Scalar){.real = value});
}

static Scalar all_ones(DType dtype) {
    return scalar_round(dtype, (Scalar){.bits = UINT64_MAX});
}

static bool is_splat_of(Value *value, Scalar wanted) {
    Scalar element;
    return splat_element(value, &element) && element.bits == wanted.bits;
}

static bool drop_neutral(Node *node, Scalar neutral) {
    Value **x = node->operands.at;
    if (is_splat_of(x[1], neutral))
        return replace_with(node, x[0]);
    return node->primitive->commutative && is_splat_of(x[0], neutral) && replace_with(node, x[1]);
}

static bool keep_absorbing(Node *node, Scalar absorbing) {
    for (int i = 0; i < 2; i++)
        if (is_splat_of(node->operands.at[i], absorbing))
            return replace_with(node, node->operands.at[i]);
    return false;
}

static bool with_zero(Rewriter *r, Node *node) {
    (void)r;
    return drop_neutral(node,
                        number(result_dtype(node), node->primitive == &prim_add ? -0.0 : 0.0));
}

static bool with_one(Rewriter *r, Node *node) {
    (void)r;
    return drop_neutral(node, number(result_dtype(node), 1));
}

static bool with_end_of_order(Rewriter *r, Node *node) {
    (void)r;
    DType dtype = result_dtype(node);
    return drop_neutral(node, node->primitive == &prim_maximum ? scalar_lowest(dtype)
                                                               : scalar_highest(dtype));
}

static bool and_with_constant(Rewriter *r, Node *node) {
    (void)r;
    return drop_neutral(node, all_ones(result_dtype(node))) || keep_absorbing(node, (Scalar){0});
}

static bool or_with_constant(Rewriter *r, Node *node) {
    (void)r;
    return drop_neutral(node, (Scalar){0}) || keep_absorbing(node, all_ones(result_dtype(node)));
}

// The last two operands are the same value.
static bool with_itself(Rewriter *r, Node *node) {
    (void)r;
    Value **last = &node->operands.at[node->operands.count - 1];
    return last[0] == last[-1] && replace_with(node, last[0]);
}

static bool undone_by_repeating(Rewriter *r, Node *node) {
    (void)r;
    const Node *inner = made_by(node->operands.at[0], node->primitive);
    return inner && replace_with(node, inner->operands.at[0]);
}

static bool abs_of_abs_or_negation(Rewriter *r, Node *node) {
    Value *x = node->operands.at[0];
    if (made_by(x, &prim_abs) || dtype_is(x->type.dtype, KIND_UNSIGNED))
        return replace_with(node, x);
    return made_by(x, &prim_negate) &&
           replace_with(node, build_unary(r->b, &prim_abs, x->node->operands.at[0]));
}

static bool sum_with_negation(Rewriter *r, Node *node) {
    bool adds = node->primitive == &prim_add;
    for (int i = adds ? 0 : 1; i < 2; i++) {
        const Node *negation = made_by(node->operands.at[i], &prim_negate);
        if (negation)
            return replace_with(node,
                                build_binary(r->b, adds ? &prim_subtract : &prim_add,
                                             node->operands.at[1 - i], negation->operands.at[0]));
    }
    return false;
}

static bool divide_by_power_of_two(Rewriter *r, Node *node) {
    Type type = node_result(node)->type;
    Scalar divisor;
    int exponent;
    if (!dtype_is(type.dtype, KIND_FLOAT) || !splat_element(node->operands.at[1], &divisor) ||
        fabs(frexp(divisor.real, &exponent)) != 0.5)
        return false;
    // Both numbers must be normal, or the workers would flush one to zero.
    int limit = type.dtype == DTYPE_F64 ? 1022 : type.dtype == DTYPE_F16 ? 14 : 126;
    if (abs(exponent - 1) > limit)
        return false;
    Value *reciprocal = build_splat(r->b, type, (Scalar){.real = 1 / divisor.real});
    return replace_with(node, build_multiply(r->b, node->operands.at[0], reciprocal));
}

// The product is the correctly rounded square.
static bool square(Rewriter *r, Node *node) {
    Value *x = node->operands.at[0];
    return is_splat_of(node->operands.at[1], (Scalar){.real = 2}) &&
           replace_with(node, build_multiply(r->b, x, x));
}

// As in GELU's tanh form. Two roundings, for a fortieth of the instructions.
static bool cube(Rewriter *r, Node *node) {
    Value *x = node->operands.at[0];
    return is_splat_of(node->operands.at[1], (Scalar){.real = 3}) &&
           replace_with(node, build_multiply(r->b, build_multiply(r->b, x, x), x));
}

static bool select_by_constant(Rewriter *r, Node *node) {
    (void)r;
    Scalar condition;
    return splat_element(node->operands.at[0], &condition) &&
           replace_with(node, node->operands.at[condition.bits ? 1 : 2]);
}

static bool select_by_negation(Rewriter *r, Node *node) {
    Value **x = node->operands.at;
    const Node *negation = made_by(x[0], &prim_bit_not);
    return negation && replace_with(node, build_select(r->b, negation->operands.at[0], x[2], x[1]));
}

// The binary digits that a dtype's magnitudes have.
static int digits(DType dtype) {
    static const int significands[DTYPE_COUNT] = {
        [DTYPE_BOOL] = 1, [DTYPE_F16] = 11, [DTYPE_BF16] = 8, [DTYPE_F32] = 24, [DTYPE_F64] = 53};
    return dtype_is(dtype, KIND_INTEGER) ? 8 * dtype_bytes(dtype) - dtype_is(dtype, KIND_SIGNED)
                                         : significands[dtype];
}

static bool holds_every_value(DType wide, DType narrow) {
    if (wide == narrow)
        return true;
    if (dtype_is(narrow, KIND_INEXACT))
        return dtype_is(narrow, KIND_FLOAT) && dtype_is(wide, KIND_FLOAT) &&
               dtype_bytes(wide) > dtype_bytes(narrow);
    if (dtype_is(narrow, KIND_SIGNED) && !dtype_is(wide, KIND_SIGNED | KIND_FLOAT))
        return false;
    return digits(wide) >= digits(narrow);
}

static bool to_same_dtype(Rewriter *r, Node *node) {
    (void)r;
    return type_equal(operand_type(node, 0), node_result(node)->type) &&
           replace_with(node, node->operands.at[0]);
}

static bool convert_of_widening(Rewriter *r, Node *node) {
    const Node *inner = made_by(node->operands.at[0], &prim_convert);
    if (!inner)
        return false;
    DType from = operand_type(inner, 0).dtype;
    DType through = result_dtype(inner);
    DType to = result_dtype(node);
    // An integer that does not fit wraps, but by way of a float it saturates.
    bool saturates = dtype_is(from, KIND_INTEGER) && dtype_is(through, KIND_FLOAT) &&
                     dtype_is(to, KIND_INTEGER) && !holds_every_value(to, from);
    return holds_every_value(through, from) && !saturates &&
           replace_with(node, build_convert(r->b, inner->operands.at[0], to));
}

static bool bitcast_of_bitcast(Rewriter *r, Node *node) {
    const Node *inner = made_by(node->operands.at[0], &prim_bitcast);
    return inner &&
           replace_with(node, build_bitcast(r->b, inner->operands.at[0], result_dtype(node)));
}

static bool reinterpret_back(Rewriter *r, Node *node) {
    (void)r;
    const Node *inner = made_by(node->operands.at[0], &prim_reinterpret);
    return inner && type_equal(operand_type(inner, 0), node_result(node)->type) &&
           replace_with(node, inner->operands.at[0]);
}

const Rule arithmetic_rules[] = {
    {&prim_add, with_zero},
    {&prim_add, sum_with_negation},
    {&prim_subtract, with_zero},
    {&prim_subtract, sum_with_negation},
    {&prim_multiply, with_one},
    {&prim_divide, with_one},
    {&prim_divide, divide_by_power_of_two},
    {&prim_pow, with_one},
    {&prim_pow, square},
    {&prim_pow, cube},
    {&prim_maximum, with_end_of_order},
    {&prim_maximum, with_itself},
    {&prim_minimum, with_end_of_order},
    {&prim_minimum, with_itself},
    {&prim_negate, undone_by_repeating},
    {&prim_abs, abs_of_abs_or_negation},
    {&prim_bit_and, and_with_constant},
    {&prim_bit_and, with_itself},
    {&prim_bit_or, or_with_constant},
    {&prim_bit_or, with_itself},
    {&prim_bit_xor, with_zero},
    {&prim_bit_not, undone_by_repeating},
    {&prim_shift_left, with_zero},
    {&prim_shift_right, with_zero},
    {&prim_select, select_by_constant},
    {&prim_select, select_by_negation},
    {&prim_select, with_itself},
    {&prim_convert, to_same_dtype},
    {&prim_convert, convert_of_widening},
    {&prim_bitcast, to_same_dtype},
    {&prim_bitcast, bitcast_of_bitcast},
    {&prim_reinterpret, reinterpret_back},
    {0},
};
