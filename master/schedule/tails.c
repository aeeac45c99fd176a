#include "master/schedule/tails.h"

#include "common/primitives/primitives.h"
#include "master/optimise/constants.h"

Value *size_read_by(const Node *node) {
    if (node->primitive == &prim_limit)
        return node->operands.at[1];
    if (node->primitive != &prim_less || !made_by(node->operands.at[0], &prim_iota))
        return NULL;
    Value *size = broadcast_source(node->operands.at[1]);
    bool is_size = size->type.dtype == DTYPE_I64 && size->type.shape.rank == 0;
    return is_size && !stored_tensor(size) ? size : NULL;
}

Tail tail_by_label(Tail tail, const DimRule *rule, const AxisLabels *labels, const Value *value) {
    int label = tail.size ? (int)labels->at[tail.axis] : NO_LABEL;
    bool matches = label != NO_LABEL && rule->extents.at[label] == value->type.shape.at[tail.axis];
    return matches ? (Tail){tail.size, label} : (Tail){0};
}

Tail tail_by_axis(Tail tail, const DimRule *rule, const AxisLabels *labels, const Value *value) {
    int axis = tail.size ? axis_with_label(labels, tail.axis) : -1;
    bool matches = axis >= 0 && rule->extents.at[tail.axis] == value->type.shape.at[axis];
    return matches ? (Tail){tail.size, axis} : (Tail){0};
}

Tail tail_filled_with(const Tails *tails, const Value *value, Scalar fill) {
    return tails->fills[value->id].bits == fill.bits ? tails->filled[value->id] : (Tail){0};
}

static void pass_on(const Tails *tails, Values from, Values to) {
    for (int i = 0; i < from.count; i++) {
        tails->sizes[to.at[i]->id] = tails->sizes[from.at[i]->id];
        tails->filled[to.at[i]->id] = tails->filled[from.at[i]->id];
        tails->fills[to.at[i]->id] = tails->fills[from.at[i]->id];
    }
}

static bool only_rearranges(const Node *node) {
    return node->primitive == &prim_broadcast || node->primitive == &prim_transpose ||
           node->primitive == &prim_reshape;
}

static void note_plain_node(Arena *arena, const Tails *tails, const Node *node) {
    const Value *result = node_result(node);
    Value *const *x = node->operands.at;
    Tail *filled = &tails->filled[result->id];
    Scalar *fill = &tails->fills[result->id];
    if (node->primitive == &prim_check) {
        pass_on(tails, VALUES(x[1]), node->results);
    } else if (node->primitive == &prim_less && size_read_by(node)) {
        *filled = (Tail){tails->sizes[size_read_by(node)->id], (int)x[0]->node->attributes->axis};
    } else if (node->primitive == &prim_select && splat_element(x[2], fill)) {
        *filled = tail_filled_with(tails, x[0], (Scalar){0});
    } else if (only_rearranges(node) && tails->filled[x[0]->id].size) {
        const DimRule *rule = dim_rule_of(arena, node);
        Tail along = tail_by_label(tails->filled[x[0]->id], rule, &rule->operands[0], x[0]);
        *filled = tail_by_axis(along, rule, &rule->results[0], result);
        *fill = tails->fills[x[0]->id];
    }
}

static void stand_for_themselves(const Tails *tails, Values values) {
    for (int i = 0; i < values.count; i++)
        tails->sizes[values.at[i]->id] = values.at[i];
}

static void note_nodes(Arena *arena, const Tails *tails, const Region *region) {
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        stand_for_themselves(tails, node->results);
        if (node->primitive == &prim_fusion) {
            pass_on(tails, node->operands, node->regions.at[0]->parameters);
            note_nodes(arena, tails, node->regions.at[0]);
            pass_on(tails, node->regions.at[0]->results, node->results);
        } else if (node->primitive->class == CLASS_COLLECTIVE || node->primitive == &prim_copy) {
            pass_on(tails, node->operands, node->results);
        } else if (node->regions.count == 0 && node->results.count == 1) {
            note_plain_node(arena, tails, node);
        }
        for (int r = 0; node->primitive != &prim_fusion && r < node->regions.count; r++) {
            stand_for_themselves(tails, node->regions.at[r]->parameters);
            note_nodes(arena, tails, node->regions.at[r]);
        }
    }
}

Tails find_tails(Arena *arena, const Program *program) {
    Tails tails = {ARENA_ARRAY(arena, const Value *, program->value_count),
                   ARENA_ARRAY(arena, Tail, program->value_count),
                   ARENA_ARRAY(arena, Scalar, program->value_count)};
    stand_for_themselves(&tails, program->main->parameters);
    note_nodes(arena, &tails, program->main);
    return tails;
}
