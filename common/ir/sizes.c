#include "common/ir/sizes.h"

#include "common/ir/compose.h"
#include "common/ir/dim_rule.h"
#include "common/ir/marks.h"

static const double VAST_ELEMENTS = 1 << 26;
static const double VAST_GROWTH = 16;

bool is_worth_probing(const Builder *b, Values operands, Dims result) {
    double elements = 1, largest = 0;
    for (int axis = 0; axis < result.rank; axis++)
        elements *= (double)result.at[axis];
    for (int i = 0; i < operands.count; i++)
        largest = MAX(largest, (double)dims_product(operands.at[i]->type.shape));
    return b->probe && b->region == b->program->main &&
           elements > MAX(VAST_ELEMENTS, VAST_GROWTH * largest);
}

static Value *renamed(Builder *b, Value *x) {
    return build(b, &prim_reshape, &(Attributes){.shape = x->type.shape}, VALUES(x));
}

static void set_size(Builder *b, Value *x, int axis, Value *size) {
    if (!x->sizes)
        x->sizes = ARENA_ARRAY(b->program->arena, Value *, MAX_RANK);
    x->sizes[axis] = size;
    if (!size->room)
        size->room = arena_copy(b->program->arena, &(Room){x->type.shape.at[axis]}, sizeof(Room));
    size->room->elements = MAX(size->room->elements, dims_product(x->type.shape));
}

// True at the elements of x's shape that lie within `size` along the axis.
static Value *within(Builder *b, const Value *x, int axis, Value *size) {
    Value *index = build_iota(b, (Type){DTYPE_I64, x->type.shape}, axis);
    return build_binary(b, &prim_less, index, size);
}

// What stands in an operand beyond its size, so that it changes nothing.
static Value *neutral_element(Builder *b, const Node *node, const DimRule *rule, int operand) {
    DType dtype = operand_type(node, operand).dtype;
    Combiner combiner = rule->combiners[0];
    bool scatters = node->primitive == &prim_segment_reduce || node->primitive == &prim_scatter;
    if (node->primitive == &prim_check)
        return build_integer(b, dtype, 1);
    if (scatters)
        return build_integer(b, dtype, -1); // such an index is dropped
    if (combiner == COMBINE_TOP_K)
        return build_scalar(b, dtype, scalar_lowest(dtype));
    if (dtype_is(dtype, KIND_COMPLEX))
        return build_integer(b, dtype, combiner == COMBINE_PRODUCT);
    return build_scalar(b, dtype, combiner_identity(combiner, dtype));
}

static bool needs_mask(const Node *node, const DimRule *rule, int operand, int label) {
    if (node->primitive == &prim_check)
        return operand == 0;
    if (node->primitive == &prim_scan)
        return label == node->attributes->axis;
    return axis_with_label(&rule->results[0], label) < 0;
}

static Value *agreed_size(Builder *b, Value *size, Value *other) {
    if (!size || size == other)
        return other;
    Value *same = build_binary(b, &prim_equal, size, other);
    return build_check(b, same, size, "an axis of size {} meets one of another size");
}

// Fills `sizes` for each label. Fails where an axis with a size has no label to carry it.
static void gather_sizes(Builder *b, const Node *node, const DimRule *rule, Value **sizes) {
    for (int i = 0; i < node->operands.count; i++) {
        const Value *x = node->operands.at[i];
        for (int axis = 0; axis < x->type.shape.rank; axis++) {
            int label = (int)rule->operands[i].at[axis];
            if (!run_time_size(x, axis) || (label == NO_LABEL && node->primitive == &prim_gather))
                continue;
            int result_axis = axis_with_label(&rule->results[0], label);
            int64_t extent = x->type.shape.at[axis];
            if (label == NO_LABEL || rule->extents.at[label] != extent ||
                (result_axis >= 0 && node_result(node)->type.shape.at[result_axis] != extent))
                build_failure(b, ERROR_UNSUPPORTED,
                              "%s needs a fixed size, but axis %d of %s depends on data",
                              node->primitive->name, axis, type_text(x->type).text);
            else
                sizes[label] = agreed_size(b, sizes[label], run_time_size(x, axis));
        }
    }
}

void follow_sizes(Builder *b, Node *node) {
    bool sized = false;
    for (int i = 0; i < node->operands.count; i++)
        sized |= node->operands.at[i]->sizes != NULL;
    if (!sized || node->regions.count > 0 || node->results.count != 1)
        return;
    const DimRule *rule = dim_rule_of(b->program->arena, node);
    Value *sizes[MAX_LABELS] = {0};
    gather_sizes(b, node, rule, sizes);
    if (node->primitive == &prim_gather && node->operands.at[0]->sizes)
        node->operands.at[0] = build_limited(b, node->operands.at[0]);
    for (int label = 0; label < rule->extents.rank && !b->failed; label++) {
        if (!sizes[label])
            continue;
        for (int i = 0; i < node->operands.count; i++) {
            Value *x = node->operands.at[i];
            int axis = axis_with_label(&rule->operands[i], label);
            if (axis >= 0 && needs_mask(node, rule, i, label))
                node->operands.at[i] = build_select(b, within(b, x, axis, sizes[label]), x,
                                                    neutral_element(b, node, rule, i));
        }
        int axis = axis_with_label(&rule->results[0], label);
        if (axis >= 0)
            set_size(b, node_result(node), axis, sizes[label]);
    }
}

Value *build_size(Builder *b, Value *x, int axis) {
    Value *size = run_time_size(x, axis);
    return size ? size : build_integer(b, DTYPE_I64, x->type.shape.at[axis]);
}

Value *build_sized(Builder *b, Value *x, int axis, Value *size) {
    Value *sized = renamed(b, x);
    if (!b->failed)
        set_size(b, sized, axis, size);
    return sized;
}

Value *build_capacity(Builder *b, Value *x) {
    if (!x->sizes)
        return x;
    Value *whole = renamed(b, x);
    whole->sizes = NULL;
    return whole;
}

Value *build_limited(Builder *b, Value *x) {
    Value *whole = build_capacity(b, x);
    for (int axis = 0; axis < x->type.shape.rank; axis++)
        if (run_time_size(x, axis))
            return build(b, &prim_limit, &(Attributes){.axis = axis},
                         VALUES(whole, x->sizes[axis]));
    return whole;
}

Value *build_unsized(Builder *b, Value *x) {
    if (!x->sizes)
        return x;
    Dims shape = x->type.shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        const Tensor *size = x->sizes[axis] ? build_known(b, x->sizes[axis], "a shape") : NULL;
        if (size)
            shape.at[axis] = tensor_get_integer(size, 0);
    }
    Value *whole = build_limited(b, x);
    // What lies beyond a size may have any slope.
    for (int axis = 0; axis < shape.rank && dtype_is(x->type.dtype, KIND_FLOAT); axis++)
        if (x->sizes[axis])
            whole = build_gradient_where(b, within(b, whole, axis, build_int64(b, shape.at[axis])),
                                         whole);
    return build_slice(b, whole, dims_filled(shape.rank, 0), dims_filled(shape.rank, 1), shape);
}
