// Reshapes that let kernels fuse further, or fill their vectors.
#include "common/ir/formulas.h"
#include "common/primitives/views.h"
#include "master/lower/lower.h"
#include "master/optimise/regions.h"
#include "master/optimise/rewriter.h"

enum {
    FEW_CHANNELS = 8 // leave half of a vector empty
};

// The computed value of which `x` is the only view, if that merges some of its axes. A kernel
// cannot look through such a view, but it can through the opposite one.
static Value *before_merging(Rewriter *r, const Value *x) {
    const Node *reshape = made_by(x, &prim_reshape);
    Value *source = reshape ? reshape->operands.at[0] : NULL;
    if (!source || !source->node || uses_of(r, x) != 1 || uses_of(r, source) != 1 ||
        source->node->primitive->class != CLASS_ELEMENTWISE)
        return NULL;
    return shapes_only_split(shape_of(x), shape_of(source)) && !reshape_is_affine(reshape) ? source
                                                                                           : NULL;
}

// So a bias and an activation join the kernel that makes tiles or phases.
static bool merge_axes_later(Rewriter *r, Node *node) {
    Value *source = NULL;
    bool is_elementwise = node->primitive->class == CLASS_ELEMENTWISE;
    for (int i = 0; is_elementwise && !source && i < node->operands.count; i++)
        source = before_merging(r, node->operands.at[i]);
    if (!source)
        return false;
    Values operands = values_copy(r->b->program, node->operands);
    for (int i = 0; i < operands.count; i++) {
        const Node *view = made_by(operands.at[i], &prim_reshape);
        operands.at[i] = view && view->operands.at[0] == source
                             ? source
                             : build_reshape(r->b, operands.at[i], shape_of(source));
    }
    Value *result = build(r->b, node->primitive, node->attributes, operands);
    return replace_with(node, build_reshape(r->b, result, result_shape(node)));
}

// A row of pixels with few channels is padded as one run of elements.
static bool pad_whole_rows(Rewriter *r, Node *node) {
    const Attributes *a = node->attributes;
    Value *x = node->operands.at[0];
    int last = rank_of(x) - 1;
    int64_t channels = extent_of(x, last);
    if (last < 3 || channels < 2 || channels > FEW_CHANNELS ||
        result_shape(node).at[last] != channels ||
        result_shape(node).at[last - 1] == extent_of(x, last - 1) ||
        !dims_equal(a->dilations, dims_filled(last + 1, 1)))
        return false;
    Dims rows[] = {shape_of(x), a->low, a->high};
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        rows[i] = dims_slice(rows[i], 0, last);
        rows[i].at[last - 1] *= channels;
    }
    Value *padded =
        build_pad(r->b, build_reshape(r->b, x, rows[0]), node->operands.at[1], rows[1], rows[2]);
    return replace_with(node, build_reshape(r->b, padded, result_shape(node)));
}

Value *convolve_whole_rows(Builder *b, const Node *node) {
    const Attributes *a = node->attributes;
    Value *x = node->operands.at[0], *filter = node->operands.at[1];
    int spatial = rank_of(x) - 2, along = spatial; // the axis along a row
    int64_t channels = extent_of(x, -1);
    Dims result = shape_of(node_result(node)), taps = dims_slice(shape_of(filter), 0, spatial);
    if (channels < 2 || channels > FEW_CHANNELS || extent_of(filter, -2) != 1 ||
        extent_of(filter, -1) != channels || a->strides.at[spatial - 1] != 1 ||
        dims_product(dims_slice(result, 0, along)) < dims_product(taps))
        return NULL; // the last, so that the filter's copies are smaller than the result
    Dims rows[] = {shape_of(x), dims_join(DIMS(0), a->low), dims_join(DIMS(0), a->high), result};
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        rows[i].rank = along + 1;
        rows[i].at[along] *= channels;
    }
    x = build_pad(b, build_reshape(b, x, rows[0]), build_like(b, x, 0), rows[1], rows[2]);
    Attributes windows = {.axes = dims_sequence(1, along + 1),
                          .shape = taps,
                          .strides = a->strides,
                          .dilations = a->dilations};
    windows.dilations.at[spatial - 1] *= channels;
    x = build(b, &prim_window, &windows, VALUES(x));

    // [taps..., one row]: a copy of the filter for each pixel.
    filter = build_broadcast_to(b, filter, dims_join(taps, DIMS(result.at[along], channels)));
    filter = build_reshape(b, build_unary(b, &prim_copy, filter),
                           dims_join(taps, DIMS(rows[3].at[along])));
    Dims shape = dims_join(rows[3], taps), tap_axes = dims_sequence(along + 1, shape.rank);
    filter = build_broadcast_to(b, build_move_axis(b, filter, spatial, 0), shape);
    return build_reshape(
        b, build(b, &prim_sum_products, &(Attributes){.axes = tap_axes}, VALUES(x, filter)),
        result);
}

bool reshape_images(Program *program, Error *error) {
    static const Rule rules[] = {{&prim_pad, pad_whole_rows}, {NULL, merge_axes_later}, {0}};
    static const Rule *const tables[] = {rules, NULL};
    return apply_rules(program, (RuleSet){.tables = tables}, error);
}
