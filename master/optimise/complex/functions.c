// The special functions of a complex argument.
#include "master/ops/maths.h"
#include "master/optimise/complex/parts.h"

static Parts argument_of(Rewriter *r, const Node *node) {
    return parts_of(r->b, node->operands.at[0]);
}

static bool replace_by_parts(Rewriter *r, Node *node, Value *re, Value *im) {
    return replace_with(node, build_from_parts(r->b, (Parts){re, im}));
}

// x * factor, but zero for a zero factor even if x has overflowed.
static Value *weighted(Builder *b, Value *x, Value *factor) {
    Value *product = build_multiply(b, x, factor);
    Value *lost = build_and(b, build_is_nan(b, product), build_is(b, factor, 0));
    return build_select(b, lost, factor, product);
}

static Value *times_sine(Builder *b, Value *x, Value *angle) {
    return weighted(b, x, build_unary(b, &prim_sin, angle));
}

static Value *times_cosine(Builder *b, Value *x, Value *angle) {
    return build_multiply(b, x, build_unary(b, &prim_cos, angle));
}

static bool exponential(Rewriter *r, Node *node) {
    Parts z = argument_of(r, node);
    Value *size = build_unary(r->b, &prim_exp, z.re);
    Value *re = times_cosine(r->b, size, z.im);
    return replace_by_parts(r, node, re, times_sine(r->b, size, z.im));
}

// e^x cos y - 1 = expm1(x) cos y - 2 sin^2(y / 2)
static bool exponential_less_one(Rewriter *r, Node *node) {
    Builder *b = r->b;
    Parts z = argument_of(r, node);
    Value *half = build_square(b, build_unary(b, &prim_sin, build_times(b, z.im, 0.5)));
    Value *re = times_cosine(b, build_unary(b, &prim_expm1, z.re), z.im);
    re = build_subtract(b, re, build_times(b, half, 2));
    return replace_by_parts(r, node, re, times_sine(b, build_unary(b, &prim_exp, z.re), z.im));
}

static Parts logarithm_of(Builder *b, Parts z) {
    Value *re = build_unary(b, &prim_log, build_magnitude(b, build_from_parts(b, z)));
    return (Parts){re, build_binary(b, &prim_atan2, z.im, z.re)};
}

static bool logarithm(Rewriter *r, Node *node) {
    return replace_with(node, build_from_parts(r->b, logarithm_of(r->b, argument_of(r, node))));
}

// Where |1 + z|^2 is near 1, its excess x (2 + x) + y^2 has the digits that 1 + x loses.
static bool logarithm_of_one_more(Rewriter *r, Node *node) {
    Builder *b = r->b;
    Parts z = argument_of(r, node);
    Parts far = logarithm_of(b, (Parts){build_plus(b, z.re, 1), z.im});
    Value *excess = build_multiply(b, z.re, build_plus(b, z.re, 2));
    excess = build_add(b, excess, build_square(b, z.im));
    Value *near = build_times(b, build_unary(b, &prim_log1p, excess), 0.5);
    Value *is_near = build_below(b, build_magnitude(b, excess), 0.5);
    return replace_by_parts(r, node, build_select(b, is_near, near, far.re), far.im);
}

static bool sine(Rewriter *r, Node *node) {
    Parts z = argument_of(r, node);
    Value *re = times_sine(r->b, build_cosh(r->b, z.im), z.re);
    return replace_by_parts(r, node, re, times_cosine(r->b, build_sinh(r->b, z.im), z.re));
}

static bool cosine(Rewriter *r, Node *node) {
    Parts z = argument_of(r, node);
    Value *re = times_cosine(r->b, build_cosh(r->b, z.im), z.re);
    Value *im = times_sine(r->b, build_sinh(r->b, z.im), z.re);
    return replace_by_parts(r, node, re, build_negate(r->b, im));
}

// (sinh x cosh x + i sin y cos y) / (sinh^2 x + cos^2 y), with x cut off before a square overflows.
static bool hyperbolic_tangent(Rewriter *r, Node *node) {
    Builder *b = r->b;
    Parts z = argument_of(r, node);
    Value *x = build_between(b, z.re, -40, 40);
    Value *sinh_x = build_sinh(b, x), *cos_y = build_unary(b, &prim_cos, z.im);
    Value *divisor = build_add(b, build_square(b, sinh_x), build_square(b, cos_y));
    Value *re = build_divide(b, build_multiply(b, sinh_x, build_cosh(b, x)), divisor);
    return replace_by_parts(r, node, re, build_divide(b, times_sine(b, cos_y, z.im), divisor));
}

// From whichever of e^z and e^-z is small.
static bool sigmoid(Rewriter *r, Node *node) {
    Builder *b = r->b;
    Value *z = node->operands.at[0], *is_left = build_below(b, argument_of(r, node).re, 0);
    Value *e = build_unary(b, &prim_exp, build_select(b, is_left, z, build_negate(b, z)));
    Value *numerator = build_select(b, is_left, e, build_like(b, z, 1));
    return replace_with(node, build_divide(b, numerator, build_plus(b, e, 1)));
}

static bool power(Rewriter *r, Node *node) {
    Builder *b = r->b;
    Value *x = node->operands.at[0], *y = node->operands.at[1];
    Value *result = build_unary(b, &prim_exp, build_multiply(b, y, build_unary(b, &prim_log, x)));
    Value *vanishes = build_and(b, build_is(b, x, 0), build_above(b, parts_of(b, y).re, 0));
    result = build_override(b, vanishes, 0, result);
    return replace_with(node, build_override(b, build_is(b, y, 0), 1, result));
}

const Rule complex_function_rules[] = {
    {&prim_exp, exponential},
    {&prim_expm1, exponential_less_one},
    {&prim_log, logarithm},
    {&prim_log1p, logarithm_of_one_more},
    {&prim_sin, sine},
    {&prim_cos, cosine},
    {&prim_tanh, hyperbolic_tangent},
    {&prim_sigmoid, sigmoid},
    {&prim_pow, power},
    {0},
};
