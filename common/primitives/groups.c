// Fusions and stages: nodes that run together.
#include "common/primitives/describe.h"
#include "common/primitives/regions.h"

#include <string.h>

static bool infer_group(const Node *node, Type *results, Error *error) {
    if (node->regions.count != 1 ||
        !types_match(node->operands, 0, node->regions.at[0]->parameters, 0))
        return refuse(node, error, "it needs one region that takes the same types");
    const Attributes *a = node->attributes;
    if (a->limited && (a->axis < 0 || a->axis >= a->shape.rank || node->operands.count == 0 ||
                       !type_equal(operand_type(node, 0), (Type){DTYPE_I64})))
        return refuse(node, error, "a limit needs a loop and an int64 scalar");
    for (int i = 0; i < count_region_results(node); i++)
        results[i] = node->regions.at[0]->results.at[i]->type;
    return true;
}

static bool evaluate_group(const Node *node, const Tensor *const *operands, Tensor *const *results,
                           Error *error) {
    return evaluate_region_into(node->regions.at[0], operands, results, error);
}

const Node *fusion_accumulator(const Node *fusion) {
    const Nodes *nodes = &fusion->regions.at[0]->nodes;
    for (int i = 0; i < nodes->count; i++)
        if (nodes->at[i]->primitive->class == CLASS_ACCUMULATE)
            return nodes->at[i];
    return NULL;
}

const Node *fusion_lookup(const Node *fusion) {
    if (split_mesh_axis(fusion->split, fusion->attributes->shape.rank) < 0)
        return NULL;
    return made_by(fusion->regions.at[0]->results.at[0], &prim_gather);
}

// Notes one way in which a value is read. An axis keeps its label only if all ways agree.
static void note_reading(GHashTable *readings, const Value *value, const AxisLabels *labels) {
    AxisLabels *known = g_hash_table_lookup(readings, value);
    if (!known)
        g_hash_table_insert(readings, (void *)value, g_memdup2(labels, sizeof *labels));
    for (int axis = 0; known && axis < MAX_RANK; axis++)
        if (known->at[axis] != labels->at[axis])
            known->at[axis] = NO_LABEL;
}

// Carries the fusion's labels from a node's result to its operands, unless it `leads`.
static void note_operands(GHashTable *readings, const Node *node, bool leads, const DimRule *own,
                          const DimRule *rule) {
    const AxisLabels *result = g_hash_table_lookup(readings, node_result(node));
    for (int i = 0; result && i < node->operands.count; i++) {
        AxisLabels labels = own->operands[i];
        for (int axis = 0; !leads && axis < MAX_RANK; axis++) {
            int label = (int)own->operands[i].at[axis];
            int result_axis = axis_with_label(&own->results[0], label);
            int loop = result_axis < 0 ? NO_LABEL : (int)result->at[result_axis];
            bool holds =
                loop != NO_LABEL && own->extents.at[label] % MAX(rule->extents.at[loop], 1) == 0;
            labels.at[axis] = (int8_t)(holds ? loop : NO_LABEL);
        }
        note_reading(readings, node->operands.at[i], &labels);
    }
}

// An axis that was accumulated, and is kept with an extent of 1, has no label.
static void label_whole_axes(AxisLabels *labels, Dims shape, const DimRule *rule) {
    for (int axis = 0; axis < shape.rank; axis++)
        labels->at[axis] = (int8_t)(shape.at[axis] == rule->extents.at[axis] ? axis : NO_LABEL);
}

// The labels are the loops. An accumulating node or a lookup has the same labels as its fusion.
static void relate_fusion(const Node *node, DimRule *rule) {
    const Region *region = node->regions.at[0];
    const Node *lookup = fusion_lookup(node);
    const Node *accumulator = lookup ? lookup : fusion_accumulator(node);
    g_autoptr(Arena) arena = arena_create();
    g_autoptr(GHashTable) readings = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    const DimRule *accumulated = accumulator ? dim_rule_of(arena, accumulator) : NULL;
    rule->extents = accumulated ? accumulated->extents : node->attributes->shape;
    rule->addressed = accumulated ? accumulated->addressed : 0;
    for (int i = 0; i < region->results.count; i++) {
        const Value *result = region->results.at[i];
        bool accumulates =
            lookup || (result->node && result->node->primitive->class == CLASS_ACCUMULATE);
        if (accumulated && (accumulates || result->type.shape.rank < rule->extents.rank))
            rule->results[i] = accumulated->results[0];
        else
            label_whole_axes(&rule->results[i], result->type.shape, rule);
        if (accumulates)
            rule->combiners[i] = dim_rule_of(arena, result->node)->combiners[0];
        // What follows an accumulation needs all of it.
        for (int label = 0; !accumulates && label < rule->extents.rank; label++)
            if (axis_with_label(&rule->results[i], label) < 0)
                rule->indivisible |= 1U << label;
        note_reading(readings, result, &rule->results[i]);
    }
    for (int n = region->nodes.count - 1; n >= 0; n--) {
        const Node *inner = region->nodes.at[n];
        const DimRule *own = dim_rule_of(arena, inner);
        bool leads = inner->primitive->class == CLASS_ACCUMULATE || inner == lookup;
        if (leads)
            rule->indivisible |= own->indivisible;
        note_operands(readings, inner, leads, own, rule);
    }
    for (int i = 0; i < region->parameters.count; i++) {
        const AxisLabels *labels = g_hash_table_lookup(readings, region->parameters.at[i]);
        if (labels)
            rule->operands[i] = *labels;
    }
}

// Index arithmetic is free, since it becomes addressing.
static double work_of_group(const Node *node) {
    g_autoptr(Arena) arena = arena_create();
    const Nodes *nodes = &node->regions.at[0]->nodes;
    double work = 0;
    for (int i = 0; i < nodes->count; i++)
        if (nodes->at[i]->primitive->class != CLASS_MOVEMENT || nodes->at[i]->primitive->cost > 0)
            work += node_work(nodes->at[i], dim_rule_of(arena, nodes->at[i]));
    for (int i = 0; node->primitive == &prim_fusion && i < node->results.count; i++)
        work += (double)dims_product(node->results.at[i]->type.shape);
    return work;
}

const Primitive prim_fusion = {.name = "fusion",
                               .class = CLASS_GROUP,
                               .arity = -1,
                               .work = work_of_group,
                               .count_results = count_region_results,
                               .infer = infer_group,
                               .relate = relate_fusion,
                               .evaluate = evaluate_group};

const Primitive prim_stage = {.name = "stage",
                              .class = CLASS_GROUP,
                              .arity = -1,
                              .work = work_of_group,
                              .count_results = count_region_results,
                              .infer = infer_group,
                              .evaluate = evaluate_group};
