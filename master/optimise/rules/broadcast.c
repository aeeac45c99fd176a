// A broadcast is told by its targets: the result's axis for each long axis of its source. Where
// the source's axes of 1 go does not matter.
#include "master/optimise/constants.h"
#include "master/optimise/rules/rules.h"

Dims long_axes(Dims shape) {
    Dims axes = NO_DIMS;
    for (int i = 0; i < shape.rank; i++)
        if (shape.at[i] != 1)
            dims_append(&axes, i);
    return axes;
}

static Dims squeezed(Dims shape) {
    return dims_pick(shape, long_axes(shape));
}

static Dims targets_of(const Node *broadcast) {
    return dims_pick(broadcast->attributes->axes, long_axes(operand_type(broadcast, 0).shape));
}

// Fits the source's axes of 1 in between the targets, if there is room.
static bool axes_for_targets(Dims source, Dims targets, int rank, Dims *axes) {
    *axes = NO_DIMS;
    int64_t next = 0;
    for (int i = 0, taken = 0; i < source.rank; i++) {
        int64_t axis = source.at[i] == 1 ? next : targets.at[taken++];
        if (axis < next || axis >= rank)
            return false;
        dims_append(axes, axis);
        next = axis + 1;
    }
    return true;
}

// The targets ascend.
static Value *build_spread(Builder *b, Value *source, Dims targets, Dims shape) {
    Dims axes;
    if (axes_for_targets(source->type.shape, targets, shape.rank, &axes))
        return build_broadcast(b, source, shape, axes);
    return build_broadcast(b, build_reshape(b, source, squeezed(source->type.shape)), shape,
                           targets);
}

static bool broadcast_that_repeats_nothing(Rewriter *r, Node *node) {
    Value *x = node->operands.at[0];
    return element_count(x) == element_count(node_result(node)) &&
           replace_with(node, build_reshape(r->b, x, result_shape(node)));
}

static bool broadcast_of_broadcast(Rewriter *r, Node *node) {
    const Node *inner = made_by(node->operands.at[0], &prim_broadcast);
    if (!inner)
        return false;
    Dims axes = dims_pick(node->attributes->axes, inner->attributes->axes);
    return replace_with(node,
                        build_broadcast(r->b, inner->operands.at[0], result_shape(node), axes));
}

static bool broadcast_of_unit_reshape(Rewriter *r, Node *node) {
    const Node *reshape = made_by(node->operands.at[0], &prim_reshape);
    if (!reshape)
        return false;
    Value *source = reshape->operands.at[0];
    Dims shape = result_shape(node);
    Dims axes;
    return dims_equal(squeezed(source->type.shape), squeezed(result_shape(reshape))) &&
           axes_for_targets(source->type.shape, targets_of(node), shape.rank, &axes) &&
           replace_with(node, build_broadcast(r->b, source, shape, axes));
}

// Where a reshape or a transpose puts a long axis of its operand, or -1 if it does not stay whole.
static int64_t moved_axis(const Node *mover, Dims from, int axis) {
    if (mover->primitive == &prim_transpose)
        return dims_find(mover->attributes->axes, axis);
    Dims to = result_shape(mover);
    Dims strides = dims_strides(to);
    int64_t stride = dims_strides(from).at[axis];
    for (int i = 0; i < to.rank; i++)
        if (to.at[i] == from.at[axis] && strides.at[i] == stride)
            return i;
    return -1;
}

static bool moved_targets(const Value *value, const Node *mover, Dims *targets) {
    if (!made_by(value, &prim_broadcast))
        return false;
    *targets = targets_of(value->node);
    for (int i = 0; i < targets->rank; i++) {
        targets->at[i] = moved_axis(mover, value->type.shape, (int)targets->at[i]);
        if (targets->at[i] < (i > 0 ? targets->at[i - 1] : 0))
            return false;
    }
    return true;
}

bool broadcast_absorbs(const Value *value, const Node *mover) {
    Dims targets;
    return moved_targets(value, mover, &targets);
}

static bool movement_of_broadcast(Rewriter *r, Node *node) {
    Value *x = node->operands.at[0];
    Dims targets;
    return moved_targets(x, node, &targets) &&
           replace_with(node, build_spread(r->b, broadcast_source(x), targets, result_shape(node)));
}

static bool slice_of_broadcast(Rewriter *r, Node *node) {
    const Node *broadcast = made_by(node->operands.at[0], &prim_broadcast);
    if (!broadcast)
        return false;
    Value *source = broadcast->operands.at[0];
    Dims axes = broadcast->attributes->axes;
    Dims starts = dims_pick(node->attributes->starts, axes);
    Dims strides = dims_pick(node->attributes->strides, axes);
    Dims shape = dims_pick(result_shape(node), axes);
    for (int i = 0; i < axes.rank; i++) {
        if (source->type.shape.at[i] == 1) {
            starts.at[i] = 0;
            strides.at[i] = shape.at[i] = 1;
        }
    }
    Value *part = build_slice(r->b, source, starts, strides, shape);
    return replace_with(node, build_broadcast(r->b, part, result_shape(node), axes));
}

// The result's axes along which any operand varies. False if some operand is no broadcast.
static bool varying_axes(const Node *node, Dims *axes) {
    unsigned varying = 0;
    for (int i = 0; i < node->operands.count; i++) {
        const Node *broadcast = made_by(node->operands.at[i], &prim_broadcast);
        if (!broadcast)
            return false;
        Dims targets = targets_of(broadcast);
        for (int j = 0; j < targets.rank; j++)
            varying |= 1U << targets.at[j];
    }
    *axes = NO_DIMS;
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (varying >> axis & 1)
            dims_append(axes, axis);
    return true;
}

static bool elementwise_before_broadcast(Rewriter *r, Node *node) {
    Dims axes;
    if (node->primitive->class != CLASS_ELEMENTWISE || !varying_axes(node, &axes))
        return false;
    Dims small = dims_pick(result_shape(node), axes);
    if (dims_product(small) == element_count(node_result(node)))
        return false;
    Values operands = {0};
    for (int i = 0; i < node->operands.count; i++) {
        const Node *broadcast = node->operands.at[i]->node;
        Dims targets = targets_of(broadcast);
        for (int j = 0; j < targets.rank; j++)
            targets.at[j] = dims_find(axes, targets.at[j]);
        Value *operand = build_spread(r->b, broadcast->operands.at[0], targets, small);
        LIST_PUSH(r->scratch, &operands, operand);
    }
    Value *result = build(r->b, node->primitive, node->attributes, operands);
    return replace_with(node, build_broadcast(r->b, result, result_shape(node), axes));
}

static bool iota_along_unit_axis(Rewriter *r, Node *node) {
    return result_shape(node).at[node->attributes->axis] == 1 &&
           replace_with(node, build_splat(r->b, node_result(node)->type, (Scalar){0}));
}

const Rule broadcast_rules[] = {
    {&prim_broadcast, broadcast_of_broadcast},
    {&prim_broadcast, broadcast_that_repeats_nothing},
    {&prim_broadcast, broadcast_of_unit_reshape},
    {&prim_reshape, movement_of_broadcast},
    {&prim_transpose, movement_of_broadcast},
    {&prim_slice, slice_of_broadcast},
    {&prim_iota, iota_along_unit_axis},
    {NULL, elementwise_before_broadcast},
    {0},
};
