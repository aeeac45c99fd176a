#include "common/ir/dim_rule.h"

#include <stdlib.h>
#include <string.h>

static AxisLabels *unlabelled(Arena *arena, int count) {
    AxisLabels *labels = ARENA_ARRAY(arena, AxisLabels, count);
    memset(labels, NO_LABEL, sizeof *labels * (size_t)count);
    return labels;
}

DimRule *dim_rule_of(Arena *arena, const Node *node) {
    DimRule *rule = ARENA_NEW(arena, DimRule);
    rule->arena = arena;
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

// By bisection, since a concatenation may have thousands.
static const Reach *find_reach(const DimRule *rule, int operand, int label) {
    const Reach *reaches = rule->reaches.at;
    int first = 0;
    for (int end = rule->reaches.count; first < end;) {
        int middle = (first + end) / 2;
        if (reaches[middle].operand < operand)
            first = middle + 1;
        else
            end = middle;
    }
    for (int i = first; i < rule->reaches.count && reaches[i].operand == operand; i++)
        if (reaches[i].label == label)
            return &reaches[i];
    return NULL;
}

bool label_is_divisible(const DimRule *rule, int label) {
    return label >= 0 && label < rule->extents.rank && !(rule->indivisible >> label & 1) &&
           (rule->extents.at[label] > 1 || find_reach(rule, 0, label));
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

// What the cut's ranges reach. No cut, which stands for all of the axis, if the numbers get large.
static Cut cut_through(Cut cut, int64_t label_extent, Reach reach, int64_t extent) {
    Halo halo = cut_with_halo(cut, label_extent).halo;
    double span = (double)halo.granules * (double)cut.granule + (double)llabs(halo.low) +
                  (double)llabs(halo.high);
    double widest = (double)MAX(MAX(llabs(reach.low), llabs(reach.high)), reach.divisor);
    if (span * (double)reach.stride + widest * (double)halo.divisor > 8.0 * MAX_TENSOR_BYTES ||
        (double)cut.granule * (double)reach.stride > MAX_TENSOR_BYTES)
        return (Cut){0};
    Halo reached = {halo.granules, halo.low * reach.stride + reach.low * halo.divisor,
                    (halo.high - 1) * reach.stride + reach.high * halo.divisor + 1,
                    halo.divisor * reach.divisor};
    return cut_simplified((Cut){reach.axis, cut.granule * reach.stride, reached}, extent);
}

static int64_t axis_multiple(const DimRule *rule, int label, int64_t extent) {
    return MAX(extent / MAX(rule->extents.at[label], 1), 1);
}

static Cut axis_cut(const DimRule *rule, Cut cut, const AxisLabels *labels, Dims shape) {
    int axis = is_cut(cut) ? axis_with_label(labels, cut.label) : -1;
    if (axis < 0)
        return (Cut){0};
    int64_t multiple = axis_multiple(rule, cut.label, shape.at[axis]);
    Halo halo = {cut.halo.granules, cut.halo.low * multiple, cut.halo.high * multiple,
                 cut.halo.divisor};
    return (Cut){axis, cut.granule * multiple, halo};
}

Layout layout_under_split(const DimRule *rule, Split split, const AxisLabels *labels, Dims shape,
                          Combiner combiner) {
    unsigned partial = 0;
    for (int m = 0; m < MESH_AXES; m++) {
        Cut cut = axis_cut(rule, split.over[m], labels, shape);
        if (is_cut(split.over[m]) && !is_cut(cut) && combiner != COMBINE_NONE)
            partial |= 1U << m;
        split.over[m] = cut;
    }
    return layout_on_mesh(split, partial, combiner);
}

bool split_giving(const DimRule *rule, const AxisLabels *labels, Dims shape, Layout layout,
                  Split *split) {
    Split found = split_for_layout(layout);
    for (Cut *cut = found.over; cut < found.over + MESH_AXES; cut++) {
        if (!is_cut(*cut))
            continue;
        int label = (int)labels->at[cut->label];
        if (!label_is_divisible(rule, label))
            return false;
        int64_t multiple = axis_multiple(rule, label, shape.at[cut->label]);
        Halo halo = cut->halo;
        // A view's two sides must round alike.
        bool scales = rule->extents.at[label] != shape.at[cut->label];
        if (cut->granule % multiple != 0 || halo.low % multiple != 0 || halo.high % multiple != 0 ||
            (halo.divisor > 1 && scales))
            return false;
        *cut = (Cut){label,
                     cut->granule / multiple,
                     {halo.granules, halo.low / multiple, halo.high / multiple, halo.divisor}};
    }
    *split = found;
    return true;
}

Layout operand_layout(const Node *node, const DimRule *rule, Split split, int operand) {
    const Dims *shape = &node->operands.at[operand]->type.shape;
    for (Cut *cut = split.over; cut < split.over + MESH_AXES; cut++) {
        const Reach *reach = is_cut(*cut) ? find_reach(rule, operand, cut->label) : NULL;
        *cut = reach
                   ? cut_through(*cut, rule->extents.at[cut->label], *reach, shape->at[reach->axis])
                   : axis_cut(rule, *cut, &rule->operands[operand], *shape);
    }
    return layout_for_split(split);
}

Layout result_layout(const Node *node, const DimRule *rule, Split split, int result) {
    return layout_under_split(rule, split, &rule->results[result],
                              node->results.at[result]->type.shape, rule->combiners[result]);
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

void add_reach(DimRule *rule, Reach reach) {
    LIST_PUSH(rule->arena, &rule->reaches, reach);
}

int count_block_cuts(const Node *node) {
    return is_cut(node->block) + node->sheets.count;
}

Cut nth_block_cut(const Node *node, int n) {
    return n == 0 ? node->block : (Cut){node->sheets.labels[node->sheets.count - n], 1};
}

Cut block_cut(Arena *arena, const Value *value, int n) {
    const DimRule *rule = dim_rule_of(arena, value->node);
    return axis_cut(rule, nth_block_cut(value->node, n), &rule->results[value->index],
                    value->type.shape);
}

Dims value_storage(Arena *arena, const Value *value, bool by_block, int workers) {
    Dims shape = layout_storage(value->type.shape, value->layout, workers);
    for (int n = 0; by_block && n < count_block_cuts(value->node); n++) {
        Cut blocks = block_cut(arena, value, n);
        if (is_cut(blocks))
            shape.at[blocks.label] = MIN(shape.at[blocks.label], blocks.granule);
    }
    return shape;
}
