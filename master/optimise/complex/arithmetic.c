#include "master/optimise/complex/parts.h"

#include <float.h>
#include <math.h>

static Value *filled_like(Builder *b, const Value *model, double number) {
    return build_full(b, model->type, number);
}

static Value *is_equal_to(Builder *b, Value *x, double number) {
    return build_binary(b, &prim_equal, x, filled_like(b, x, number));
}

static Value *absolute(Builder *b, Value *x) {
    return build_unary(b, &prim_abs, x);
}

static Value *apply_to_pair(Builder *b, const Node *node, Value *x, Value *y) {
    return build(b, node->primitive, node->attributes, VALUES(x, y));
}

// Multiplication, dot and convolution.
static bool bilinear(Rewriter *r, Node *node) {
    Builder *b = r->b;
    Parts x = parts_of(b, node->operands.at[0]);
    Parts y = parts_of(b, node->operands.at[1]);
    Value *re_re = apply_to_pair(b, node, x.re, y.re);
    Value *re = build_subtract(b, re_re, apply_to_pair(b, node, x.im, y.im));
    Value *re_im = apply_to_pair(b, node, x.re, y.im);
    Value *im = build_add(b, re_im, apply_to_pair(b, node, x.im, y.re));
    return replace_with(node, build_from_parts(b, (Parts){re, im}));
}

static Value *larger_part(Builder *b, Parts z) {
    Value *re = absolute(b, z.re);
    return build_binary(b, &prim_maximum, re, absolute(b, z.im));
}

static Parts scaled(Builder *b, Parts z, Value *factor) {
    Value *re = build_multiply(b, z.re, factor);
    return (Parts){re, build_multiply(b, z.im, factor)};
}

// small / large, and 0 where both are 0.
static Value *ratio_of(Builder *b, Value *small, Value *large) {
    Value *is_zero = is_equal_to(b, small, 0);
    return build_select(b, is_zero, small, build_divide(b, small, large));
}

// Smith's method, which divides through by the divisor's larger part, so that nothing is squared.
// Division by zero divides each part by zero.
static bool quotient(Rewriter *r, Node *node) {
    Builder *b = r->b;
    Parts x = parts_of(b, node->operands.at[0]);
    Parts y = parts_of(b, node->operands.at[1]);

    // The sums below can be twice as large as a part.
    double half_range = (x.re->type.dtype == DTYPE_F64 ? DBL_MAX : FLT_MAX) / 2;
    Value *largest = larger_part(b, x);
    largest = build_binary(b, &prim_maximum, largest, larger_part(b, y));
    Value *is_huge = build_binary(b, &prim_less, filled_like(b, largest, half_range), largest);
    Value *half = filled_like(b, largest, 0.5);
    Value *factor = build_select(b, is_huge, half, filled_like(b, largest, 1));
    x = scaled(b, x, factor);
    y = scaled(b, y, factor);

    // Where the imaginary part is larger, both numbers are multiplied by -i.
    Value *re_size = absolute(b, y.re);
    Value *turns = build_binary(b, &prim_less, re_size, absolute(b, y.im));
    Parts *both[] = {&x, &y};
    for (int i = 0; i < 2; i++) {
        Parts z = *both[i];
        both[i]->re = build_select(b, turns, z.im, z.re);
        both[i]->im = build_select(b, turns, build_unary(b, &prim_negate, z.re), z.im);
    }
    Value *ratio = ratio_of(b, y.im, y.re);
    Value *divisor = build_add(b, y.re, build_multiply(b, y.im, ratio));
    Parts cross = scaled(b, x, ratio);
    Value *re = build_divide(b, build_add(b, x.re, cross.im), divisor);
    Value *im = build_divide(b, build_subtract(b, x.im, cross.re), divisor);
    return replace_with(node, build_from_parts(b, (Parts){re, im}));
}

// As C's hypot: no overflow on the way, and infinite if either part is.
static Value *magnitude(Builder *b, Parts z) {
    Value *re = absolute(b, z.re);
    Value *im = absolute(b, z.im);
    Value *large = build_binary(b, &prim_maximum, re, im);
    Value *ratio = ratio_of(b, build_binary(b, &prim_minimum, re, im), large);
    Value *sum = build_elementwise(b, &prim_fma, NULL, VALUES(ratio, ratio, filled_like(b, re, 1)));
    Value *finite = build_multiply(b, large, build_unary(b, &prim_sqrt, sum));
    Value *otherwise = build_select(b, is_equal_to(b, im, INFINITY), im, finite);
    return build_select(b, is_equal_to(b, re, INFINITY), re, otherwise);
}

static bool absolute_value(Rewriter *r, Node *node) {
    return replace_with(node, magnitude(r->b, parts_of(r->b, node->operands.at[0])));
}

// Of a zero too.
static Value *with_sign_of(Builder *b, Value *size, Value *model) {
    Value *bits = build_bitcast(b, model, dtype_find(KIND_SIGNED, dtype_bytes(model->type.dtype)));
    Value *is_negative = build_binary(b, &prim_less, bits, filled_like(b, bits, 0));
    return build_select(b, is_negative, build_unary(b, &prim_negate, size), size);
}

// The root's larger part is sqrt((|z| + |re|) / 2), in which nothing cancels, and the other
// follows from their product, which is im / 2.
static bool square_root(Rewriter *r, Node *node) {
    Builder *b = r->b;
    Parts z = parts_of(b, node->operands.at[0]);
    Value *one = filled_like(b, z.re, 1);
    // Large parts are shrunk and small ones grown, so that the sum neither overflows nor vanishes.
    Value *is_large = build_binary(b, &prim_less, one, larger_part(b, z));
    Value *quarter = filled_like(b, one, 0.25);
    Value *root_factor = build_select(b, is_large, quarter, filled_like(b, one, 4));
    Parts w = scaled(b, z, build_multiply(b, root_factor, root_factor));
    Value *size = magnitude(b, w);
    Value *sum = build_add(b, size, absolute(b, w.re));
    sum = build_select(b, is_equal_to(b, size, INFINITY), size, sum);
    Value *root = build_unary(b, &prim_sqrt, build_multiply(b, sum, filled_like(b, one, 0.5)));
    Value *larger = build_divide(b, root, root_factor);
    Value *im = absolute(b, z.im);
    Value *smaller = ratio_of(b, im, build_add(b, larger, larger));
    smaller = build_select(b, is_equal_to(b, im, INFINITY), im, smaller);
    Value *is_left = build_binary(b, &prim_less, z.re, filled_like(b, one, 0));
    Value *re = build_select(b, is_left, smaller, larger);
    im = with_sign_of(b, build_select(b, is_left, larger, smaller), z.im);
    return replace_with(node, build_from_parts(b, (Parts){re, im}));
}

static bool comparison(Rewriter *r, Node *node) {
    Builder *b = r->b;
    Parts x = parts_of(b, node->operands.at[0]);
    Parts y = parts_of(b, node->operands.at[1]);
    const Primitive *join = node->primitive == &prim_equal ? &prim_bit_and : &prim_bit_or;
    Value *re = apply_to_pair(b, node, x.re, y.re);
    return replace_with(node, build_binary(b, join, re, apply_to_pair(b, node, x.im, y.im)));
}

// A real dtype takes the real part, but a boolean asks about both.
static bool conversion(Rewriter *r, Node *node) {
    Builder *b = r->b;
    DType to = dtype_component(node->attributes->dtype);
    Parts x = parts_of(b, node->operands.at[0]);
    Value *re = build_convert(b, x.re, to);
    if (to != DTYPE_BOOL && !is_complex(node_result(node)))
        return replace_with(node, re);
    Value *im = build_convert(b, x.im, to);
    return replace_with(node, to == DTYPE_BOOL ? build_binary(b, &prim_bit_or, re, im)
                                               : build_from_parts(b, (Parts){re, im}));
}

static Value *ones_along(Builder *b, const Value *model, int axis, int64_t extent) {
    Type type = {dtype_component(model->type.dtype), model->type.shape};
    type.shape.at[axis] = extent;
    return build_convert(b, build_full(b, type, 1), model->type.dtype);
}

// Multiplies the halves of an axis until one element is left.
static Value *product_along(Builder *b, Value *x, int axis) {
    int64_t extent = x->type.shape.at[axis];
    if (extent == 0)
        return ones_along(b, x, axis, 1);
    for (; extent > 1 && !b->failed; extent -= extent / 2) {
        int64_t half = extent / 2;
        Value *first = build_slice_axis(b, x, axis, 0, half);
        Value *pairs = build_multiply(b, first, build_slice_axis(b, x, axis, half, 2 * half));
        if (extent % 2 == 1)
            pairs = build_concatenate(
                b, VALUES(pairs, build_slice_axis(b, x, axis, 2 * half, extent)), axis);
        x = pairs;
    }
    return x;
}

static bool reduced_product(Rewriter *r, Node *node) {
    if (node->attributes->combiner != COMBINE_PRODUCT)
        return false;
    Value *x = node->operands.at[0];
    for (int i = 0; i < node->attributes->axes.rank && !r->b->failed; i++)
        x = product_along(r->b, x, (int)node->attributes->axes.at[i]);
    return replace_with(node, build_reshape(r->b, x, result_shape(node)));
}

// Each step doubles the number of elements that a product covers.
static bool running_product(Rewriter *r, Node *node) {
    if (node->attributes->combiner != COMBINE_PRODUCT)
        return false;
    Builder *b = r->b;
    Value *x = node->operands.at[0];
    int axis = (int)node->attributes->axis;
    int64_t extent = x->type.shape.at[axis];
    for (int64_t covered = 1; covered < extent && !b->failed; covered *= 2) {
        Value *earlier = build_slice_axis(b, x, axis, 0, extent - covered);
        Value *longer = build_multiply(b, earlier, build_slice_axis(b, x, axis, covered, extent));
        Values parts = node->attributes->reverse
                           ? VALUES(longer, build_slice_axis(b, x, axis, extent - covered, extent))
                           : VALUES(build_slice_axis(b, x, axis, 0, covered), longer);
        x = build_concatenate(b, parts, axis);
    }
    return replace_with(node, x);
}

// No combiner multiplies pairs, so magnitudes are multiplied and angles added, in float64.
static bool scattered_product(Rewriter *r, Node *node) {
    if (node->attributes->combiner != COMBINE_PRODUCT)
        return false;
    Builder *b = r->b;
    bool has_base = node->primitive == &prim_scatter;
    Values indices = {node->operands.at + 1, node->operands.count - 1 - has_base};
    Type type = node_result(node)->type;
    Parts z = parts_of(b, build_convert(b, node->operands.at[0], DTYPE_C128));
    Value *size = build_segment_reduce(b, magnitude(b, z), indices, type.shape, COMBINE_PRODUCT);
    Value *angles = build_binary(b, &prim_atan2, z.im, z.re);
    Value *angle = build_segment_reduce(b, angles, indices, type.shape, COMBINE_SUM);
    Value *cosine = build_unary(b, &prim_cos, angle);
    Parts unit = {cosine, build_unary(b, &prim_sin, angle)};
    Value *product = build_convert(b, build_from_parts(b, scaled(b, unit, size)), type.dtype);
    if (has_base)
        product = build_multiply(b, node->operands.at[node->operands.count - 1], product);
    return replace_with(node, product);
}

const Rule complex_arithmetic_rules[] = {
    {&prim_multiply, bilinear},         {&prim_dot, bilinear},
    {&prim_convolution, bilinear},      {&prim_divide, quotient},
    {&prim_abs, absolute_value},        {&prim_sqrt, square_root},
    {&prim_equal, comparison},          {&prim_not_equal, comparison},
    {&prim_convert, conversion},        {&prim_reduce, reduced_product},
    {&prim_scan, running_product},      {&prim_segment_reduce, scattered_product},
    {&prim_scatter, scattered_product}, {0},
};
