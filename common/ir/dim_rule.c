#include "common/ir/dim_rule.h"

#include <string.h>

static AxisLabels *unlabelled(Arena *arena, int count) {
    AxisLabels *labels = ARENA_ARRAY(arena, AxisLabels, count);
    memset(labels, NO_LABEL, sizeof *labels * (size_t)count);
    return labels;
}

DimRule *dim_rule_of(Arena *arena, const Node *node) {
    DimRule *rule = ARENA_NEW(arena, DimRule);
    rule->operands = unlabelled(arena, node->operands.count);
    rule->results = unlabelled(arena, node->results.count);
    rule->combiners = ARENA_ARRAY(arena, Combiner, node->results.count);
    if (node->primitive->relate)
        node->primitive->relate(node, rule);
    return rule;
}

int axis_with_label(const AxisLabels *labels, int label) {
    for (int axis = 0; label != NO_LABEL && axis < MAX_RANK; axis++)
        if (labels->at[axis] == label)
            return axis;
    return -1;
}

bool label_is_divisible(const DimRule *rule, int label) {
    return label >= 0 && label < rule->extents.rank && !(rule->indivisible >> label & 1) &&
           rule->extents.at[label] > 1;
}

static double points_of(Dims extents) {
    double points = 1;
    for (int i = 0; i < extents.rank; i++)
        points *= (double)extents.at[i];
    return points;
}

double node_work(const Node *node, const DimRule *rule) {
    const Primitive *primitive = node->primitive;
    if (primitive->class == CLASS_VIEW)
        return 0;
    if (primitive->work)
        return primitive->work(node);
    return points_of(rule->extents) * MAX(primitive->cost, 1);
}

Layout layout_under_cut(const DimRule *rule, Cut cut, const AxisLabels *labels, Dims shape,
                        Layout otherwise) {
    if (cut.pin.is_set)
        return layout_pinned(cut.pin.worker);
    if (!is_cut(cut))
        return (Layout){0};
    int axis = axis_with_label(labels, cut.label);
    if (axis < 0)
        return otherwise;
    return layout_split(axis, cut.granule * (shape.at[axis] / MAX(rule->extents.at[cut.label], 1)));
}

Layout operand_layout(const Node *node, const DimRule *rule, Cut cut, int operand) {
    return layout_under_cut(rule, cut, &rule->operands[operand], operand_type(node, operand).shape,
                            (Layout){0});
}

Layout result_layout(const Node *node, const DimRule *rule, Cut cut, int result) {
    return layout_under_cut(rule, cut, &rule->results[result], node->results.at[result]->type.shape,
                            layout_partial(rule->combiners[result]));
}

void label_in_sequence(AxisLabels *labels, int rank) {
    for (int axis = 0; axis < rank; axis++)
        labels->at[axis] = (int8_t)axis;
}

void label_result_axes(const Node *node, DimRule *rule) {
    rule->extents = node_result(node)->type.shape;
    label_in_sequence(&rule->results[0], rule->extents.rank);
}

int8_t add_label(DimRule *rule, int64_t extent) {
    dims_append(&rule->extents, extent);
    return (int8_t)(rule->extents.rank - 1);
}

Layout block_layout(Arena *arena, const Value *value) {
    const Node *node = value->node;
    return result_layout(node, dim_rule_of(arena, node), node->block, value->index);
}

Dims value_storage(Arena *arena, const Value *value, bool by_block, int workers) {
    Dims shape = layout_storage(value->type.shape, value->layout, workers);
    Layout blocks = by_block ? block_layout(arena, value) : (Layout){0};
    if (blocks.kind == LAYOUT_SPLIT)
        shape.at[blocks.axis] = MIN(shape.at[blocks.axis], blocks.granule);
    return shape;
}
