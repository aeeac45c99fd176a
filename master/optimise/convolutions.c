#include "master/optimise/convolutions.h"

#include "common/ir/sliding.h"
#include "master/optimise/constants.h"
#include "master/optimise/optimise.h"
#include "master/optimise/regions.h"
#include "master/optimise/rules/rules.h"

enum {
    LONGEST_EPILOGUE = 8 // elementwise nodes between a convolution and a slice
};

static bool is_all(Dims dims, int64_t value) {
    return dims_equal(dims, dims_filled(dims.rank, value));
}

// If x pads the spatial axes of images with zeros, gives those images and adds the amounts to `low`
// and `high`. Otherwise gives x.
static Value *without_zero_padding(Value *x, Dims *low, Dims *high) {
    const Node *pad = made_by(x, &prim_pad);
    Scalar fill;
    if (!pad || !splat_element(pad->operands.at[1], &fill) || fill.bits != 0)
        return x;
    Value *inner = pad->operands.at[0];
    Dims padded = framed(extent_of(inner, 0), spatial_part(shape_of(x)), extent_of(inner, -1));
    if (!is_all(pad->attributes->dilations, 1) || element_count(inner) == 0 ||
        !dims_equal(shape_of(x), padded))
        return x;
    for (int i = 0; i < low->rank; i++) {
        low->at[i] += pad->attributes->low.at[1 + i];
        high->at[i] += pad->attributes->high.at[1 + i];
    }
    return inner;
}

static bool convolution_of_pad(Rewriter *r, Node *node) {
    Attributes attributes = *node->attributes;
    Value *x = without_zero_padding(node->operands.at[0], &attributes.low, &attributes.high);
    return x != node->operands.at[0] &&
           replace_with(
               node, build(r->b, &prim_convolution, &attributes, VALUES(x, node->operands.at[1])));
}

// A window of one element skips all that lies between its strides.
static bool strided_points(Rewriter *r, Node *node) {
    Attributes attributes = *node->attributes;
    Value *x = node->operands.at[0];
    Dims window = dims_slice(operand_type(node, 1).shape, 0, attributes.strides.rank);
    if (!is_all(window, 1) || is_all(attributes.strides, 1) || !is_all(attributes.low, 0) ||
        !is_all(attributes.high, 0))
        return false;
    x = build_slice(r->b, x, dims_filled(rank_of(x), 0), framed(1, attributes.strides, 1),
                    framed(extent_of(x, 0), spatial_part(result_shape(node)), extent_of(x, -1)));
    attributes.strides = window;
    return replace_with(
        node, build(r->b, &prim_convolution, &attributes, VALUES(x, node->operands.at[1])));
}

// Whether a slice keeps every so many places of images, from the first on.
static bool thins_images(const Node *slice) {
    const Attributes *a = slice->attributes;
    Dims shape = operand_type(slice, 0).shape;
    for (int i = 0; i < shape.rank; i++) {
        bool is_spatial = i > 0 && i < shape.rank - 1;
        if (a->strides.at[i] < 1 || a->strides.at[i] > (is_spatial ? shape.at[i] : 1) ||
            a->shape.at[i] < (is_spatial ? 1 : shape.at[i]))
            return false;
    }
    return is_all(a->starts, 0) && !dims_equal(a->shape, shape);
}

// Whether a value is a convolution, or is made from one element by element, all for one reader.
static bool follows_convolution(Rewriter *r, const Value *value, int depth) {
    const Node *node = value->node;
    if (!node || uses_of(r, value) != 1)
        return false;
    bool passes = node->primitive->class == CLASS_ELEMENTWISE && node->primitive != &prim_check;
    for (int i = 0; passes && depth < LONGEST_EPILOGUE && i < node->operands.count; i++)
        if (follows_convolution(r, node->operands.at[i], depth + 1))
            return true;
    return node->primitive == &prim_convolution;
}

// Or NULL, if those places see nothing but padding.
static Value *thinned_convolution(Builder *b, const Node *node, const Attributes *slice) {
    Attributes a = *node->attributes;
    Value *x = node->operands.at[0], *filter = node->operands.at[1];
    for (int i = 0; i < a.strides.rank; i++) {
        if (__builtin_mul_overflow(a.strides.at[i], slice->strides.at[1 + i], &a.strides.at[i]))
            return NULL;
        int64_t needed = (slice->shape.at[1 + i] - 1) * a.strides.at[i] +
                         (extent_of(filter, i) - 1) * a.dilations.at[i] + 1 - a.low.at[i];
        if (needed < 1)
            return NULL;
        a.high.at[i] = MAX(needed - extent_of(x, 1 + i), 0);
        if (extent_of(x, 1 + i) - needed >= a.strides.at[i])
            x = build_slice_axis(b, x, 1 + i, 0, needed);
    }
    return build(b, &prim_convolution, &a, VALUES(x, filter));
}

// So the layers before a strided one compute only the places that it reads.
static bool thin_earlier(Rewriter *r, Node *node) {
    if (!thins_images(node) || !follows_convolution(r, node->operands.at[0], 0))
        return false;
    const Node *maker = node->operands.at[0]->node;
    r->b->origin = maker->origin;
    if (maker->primitive == &prim_convolution)
        return replace_with(node, thinned_convolution(r->b, maker, node->attributes));
    Values operands = values_copy(r->b->program, maker->operands);
    for (int i = 0; i < operands.count; i++)
        operands.at[i] = build(r->b, &prim_slice, node->attributes, VALUES(operands.at[i]));
    return replace_with(node, build(r->b, maker->primitive, maker->attributes, operands));
}

// A pool's windows may stop short of the last places.
static bool crop_to_windows(Rewriter *r, Node *node) {
    const Attributes *a = node->attributes;
    Value *x = node->operands.at[0];
    if (element_count(node_result(node)) == 0 || !follows_convolution(r, x, 0))
        return false;
    Dims covered = shape_of(x);
    for (int i = 0; i < a->axes.rank; i++)
        covered.at[a->axes.at[i]] = (result_shape(node).at[a->axes.at[i]] - 1) * a->strides.at[i] +
                                    (a->shape.at[i] - 1) * a->dilations.at[i] + 1;
    if (dims_equal(covered, shape_of(x)))
        return false;
    x = build_slice(r->b, x, dims_filled(covered.rank, 0), dims_filled(covered.rank, 1), covered);
    return replace_with(node, build(r->b, &prim_window, a, VALUES(x)));
}

bool trim_convolutions(Program *program, Error *error) {
    static const Rule rules[] = {
        {&prim_convolution, convolution_of_pad},
        {&prim_convolution, strided_points},
        {&prim_slice, thin_earlier},
        {&prim_window, crop_to_windows},
        {0},
    };
    static const Rule *const tables[] = {rules, broadcast_rules, slice_rules, NULL};
    // Two layers that thin one value alike come to share a slice, which is then its only reader.
    return !node_contains(&(Node){.regions = {&program->main, 1}}, &prim_convolution) ||
           (apply_rules(program, (RuleSet){.tables = tables}, error) &&
            share_subexpressions(program, error) &&
            apply_rules(program, (RuleSet){.tables = tables}, error));
}
