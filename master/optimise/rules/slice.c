#include "master/optimise/constants.h"
#include "master/optimise/rules/rules.h"

static bool slice_of_everything(Rewriter *r, Node *node) {
    (void)r;
    Dims shape = result_shape(node);
    Dims strides = dims_pick(node->attributes->strides, long_axes(shape));
    return dims_equal(shape, operand_type(node, 0).shape) &&
           dims_equal(strides, dims_filled(strides.rank, 1)) &&
           replace_with(node, node->operands.at[0]);
}

static bool slice_of_slice(Rewriter *r, Node *node) {
    const Node *inner = made_by(node->operands.at[0], &prim_slice);
    if (!inner)
        return false;
    Dims shape = result_shape(node);
    Dims starts = inner->attributes->starts;
    Dims strides = inner->attributes->strides;
    for (int i = 0; i < shape.rank; i++) {
        starts.at[i] += node->attributes->starts.at[i] * strides.at[i];
        // Along an axis of 1 a stride may be anything, and the product could overflow.
        strides.at[i] = shape.at[i] == 1 ? 1 : strides.at[i] * node->attributes->strides.at[i];
    }
    return replace_with(node, build_slice(r->b, inner->operands.at[0], starts, strides, shape));
}

// Takes the slice from `part`, which lies at `origin` in the slice's operand, if it is all there.
static bool slice_within(Rewriter *r, Node *node, Value *part, Dims origin) {
    Dims shape = result_shape(node);
    Dims starts = node->attributes->starts;
    Dims strides = node->attributes->strides;
    for (int i = 0; i < shape.rank; i++) {
        starts.at[i] -= origin.at[i];
        int64_t last = starts.at[i] + (shape.at[i] - 1) * strides.at[i];
        if (MIN(starts.at[i], last) < 0 || MAX(starts.at[i], last) >= part->type.shape.at[i])
            return false;
    }
    return replace_with(node, build_slice(r->b, part, starts, strides, shape));
}

// Remembered, so that unstacking a stack of n parts does not take n * n steps.
static const int64_t *part_offsets(Rewriter *r, const Node *concatenate) {
    int64_t *offsets = g_hash_table_lookup(r->part_offsets, concatenate);
    if (offsets)
        return offsets;
    offsets = ARENA_ARRAY(r->scratch, int64_t, concatenate->operands.count);
    int64_t axis = concatenate->attributes->axis;
    for (int i = 1; i < concatenate->operands.count; i++)
        offsets[i] = offsets[i - 1] + operand_type(concatenate, i - 1).shape.at[axis];
    g_hash_table_insert(r->part_offsets, (void *)concatenate, offsets);
    return offsets;
}

static bool slice_of_concatenate(Rewriter *r, Node *node) {
    const Node *concatenate = made_by(node->operands.at[0], &prim_concatenate);
    if (!concatenate)
        return false;
    int64_t axis = concatenate->attributes->axis;
    const int64_t *offsets = part_offsets(r, concatenate);
    int part = 0;
    for (int end = concatenate->operands.count; end - part > 1;) {
        int middle = part + (end - part) / 2;
        if (offsets[middle] <= node->attributes->starts.at[axis])
            part = middle;
        else
            end = middle;
    }
    Dims origin = dims_filled(result_shape(node).rank, 0);
    origin.at[axis] = offsets[part];
    return slice_within(r, node, concatenate->operands.at[part], origin);
}

static bool is_undilated(const Node *pad) {
    Dims dilations = pad->attributes->dilations;
    return dims_equal(dilations, dims_filled(dilations.rank, 1));
}

static bool slice_of_pad(Rewriter *r, Node *node) {
    const Node *pad = made_by(node->operands.at[0], &prim_pad);
    return pad && is_undilated(pad) &&
           slice_within(r, node, pad->operands.at[0], pad->attributes->low);
}

static bool pad_by_nothing(Rewriter *r, Node *node) {
    (void)r;
    Dims zeros = dims_filled(result_shape(node).rank, 0);
    return is_undilated(node) && dims_equal(node->attributes->low, zeros) &&
           dims_equal(node->attributes->high, zeros) && replace_with(node, node->operands.at[0]);
}

// Whether the indices are first, first + step, ... and all in [0, extent).
static bool is_progression(const Value *index, int64_t extent, int64_t *first, int64_t *step) {
    int64_t count = element_count(index);
    *first = 0;
    *step = 1;
    if (made_by(index, &prim_iota))
        return index->type.shape.at[index->node->attributes->axis] == count && count <= extent &&
               (uint64_t)count - 1 <= scalar_highest(index->type.dtype).bits;
    const Tensor *tensor = stored_tensor(index);
    for (int64_t i = 0; tensor && i < count; i++) {
        int64_t at = tensor_get_integer(tensor, i);
        if (at < 0 || at >= extent || (i > 1 && at != *first + i * *step))
            return false;
        if (i == 0)
            *first = at;
        if (i == 1)
            *step = at - *first;
    }
    return tensor && *step != 0;
}

static bool gather_of_progression(Rewriter *r, Node *node) {
    if (node->operands.count != 2 || node->attributes->count != 0)
        return false;
    Value *x = node->operands.at[0];
    const Value *index = node->operands.at[1];
    int64_t axis = node->attributes->axis;
    Dims shape = x->type.shape;
    Dims starts = dims_filled(shape.rank, 0);
    Dims strides = dims_filled(shape.rank, 1);
    if (!is_progression(index, shape.at[axis], &starts.at[axis], &strides.at[axis]))
        return false;
    shape.at[axis] = element_count(index);
    Value *slice = build_slice(r->b, x, starts, strides, shape);
    return replace_with(node, build_reshape(r->b, slice, result_shape(node)));
}

const Rule slice_rules[] = {
    {&prim_slice, slice_of_everything},
    {&prim_slice, slice_of_slice},
    {&prim_slice, slice_of_concatenate},
    {&prim_slice, slice_of_pad},
    {&prim_pad, pad_by_nothing},
    {&prim_gather, gather_of_progression},
    {0},
};
