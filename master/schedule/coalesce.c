// Two buffers can be one if they are never live together, except at a node that can write its
// result over its operand. That saves a copy between them, or else memory and its traffic.
#include "common/ir/dim_rule.h"
#include "common/primitives/primitives.h"
#include "master/schedule/buffers.h"
#include "master/schedule/overlap.h"

enum {
    MOST_OVERWRITTEN_VALUES = 16, // of one buffer; comparing them takes quadratic time
};

static bool may_overwrite(Arena *arena, const Node *node, const Value *old, const Value *new);

// Each point must load just the element that it stores, and store it once.
static bool fusion_may_overwrite(Arena *arena, const Node *node, int operand, const Value *new) {
    const DimRule *rule = dim_rule_of(arena, node);
    Dims shape = new->type.shape;
    if (rule->combiners[new->index] != COMBINE_NONE)
        return false;
    for (int axis = 0; axis < shape.rank; axis++) {
        int8_t label = rule->results[new->index].at[axis];
        if (shape.at[axis] > 1 && (label == NO_LABEL || label != rule->operands[operand].at[axis]))
            return false;
    }
    return true;
}

static bool reads_block_of(Arena *arena, const Node *reader, int operand, const Value *made) {
    const Node *writer = made->node;
    const DimRule *reading = dim_rule_of(arena, reader), *writing = dim_rule_of(arena, writer);
    for (int n = 0; n < count_block_cuts(writer); n++) {
        Split read = {.over = {nth_block_cut(reader, n)}};
        Split written = {.over = {nth_block_cut(writer, n)}};
        if (!layout_equal(operand_layout(reader, reading, read, operand),
                          result_layout(writer, writing, written, made->index)))
            return false;
    }
    return true;
}

// Such a result is filled with its combiner's identity before the first block.
static bool is_cleared_first(const Value *result) {
    return result->layout.kind == LAYOUT_PARTIAL ||
           node_contains(result->node, &prim_segment_reduce);
}

// Every reader must take the block that is being made, before it is overwritten.
static bool stage_may_overwrite(Arena *arena, const Node *stage, int operand, const Value *new) {
    const Region *region = stage->regions.at[0];
    const Value *old = region->parameters.at[operand];
    const Value *inner = region->results.at[new->index], *made = behind_views(inner);
    if (!made->node || is_cleared_first(made))
        return false;
    bool written = false;
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        for (int i = 0; i < node->operands.count; i++) {
            if (node->operands.at[i] != old)
                continue;
            if (written || (node != made->node && i == operand_shared_by(node)) ||
                !reads_block_of(arena, node, i, inner) ||
                (node == made->node && !may_overwrite(arena, node, old, inner)))
                return false;
        }
        written |= node == made->node;
    }
    return true;
}

static bool may_overwrite(Arena *arena, const Node *node, const Value *old, const Value *new) {
    if (!node || new->node != node || !type_equal(old->type, new->type) ||
        !layout_equal(old->layout, new->layout))
        return false;
    bool is_read = false;
    for (int i = 0; i < node->operands.count; i++) {
        if (node->operands.at[i] != old)
            continue;
        is_read = true;
        if (node->primitive != &prim_copy &&
            !(node->primitive == &prim_fusion && fusion_may_overwrite(arena, node, i, new)) &&
            !(node->primitive == &prim_stage && stage_may_overwrite(arena, node, i, new)))
            return false;
    }
    return is_read;
}

static bool values_clash(const Buffers *buffers, const Value *a, const Value *b) {
    Life first = buffers->lives[a->id];
    Life second = buffers->lives[b->id];
    if (second.first < first.first)
        return values_clash(buffers, b, a);
    if (first.last < second.first || first.last < first.first || second.last < second.first)
        return false;
    return first.last > second.first ||
           !may_overwrite(buffers->arena, buffers->timeline.at[second.first], a, b);
}

// Whether the values of `guest` may be kept in the place of `host`.
static bool may_host(const Buffers *buffers, const Buffer *host, const Buffer *guest) {
    if (host->read_only ||
        (host->place.space != SPACE_NONE && (guest->place.space != SPACE_NONE || guest->reduced)))
        return false;
    for (int i = 0; host->place.space == SPACE_INPUT && i < guest->values.count; i++) {
        Life life = buffers->lives[guest->values.at[i]->id];
        if (life.first <= life.last && life.first <= buffers->last_check)
            return false;
    }
    return true;
}

static bool can_share(const Buffers *buffers, const Buffer *a, const Buffer *b) {
    if (!may_host(buffers, a, b) || !may_host(buffers, b, a))
        return false;
    for (int i = 0; i < a->values.count; i++)
        for (int j = 0; j < b->values.count; j++)
            if (values_clash(buffers, a->values.at[i], b->values.at[j]))
                return false;
    return true;
}

// From the end, which takes a loop's own copies before those that enter it.
void coalesce_copies(Buffers *buffers) {
    for (int position = buffers->timeline.count - 1; position >= 0; position--) {
        const Node *node = buffers->timeline.at[position];
        if (!node || node->primitive != &prim_copy)
            continue;
        const Value *from = node->operands.at[0];
        const Value *to = node_result(node);
        if (layout_equal(from->layout, to->layout) &&
            can_share(buffers, buffer_of(buffers, from), buffer_of(buffers, to)))
            buffers_merge(buffers, from, to);
    }
}

// What other workers read, and what lies between borders, keeps its own buffer.
static bool is_plain(const Buffers *buffers, const Value *value) {
    const Buffer *buffer = buffer_of(buffers, value);
    if (buffer->place.space != SPACE_NONE || buffer->reduced || buffer->gathered ||
        buffer->values.count > MOST_OVERWRITTEN_VALUES)
        return false;
    for (int i = 0; i < buffer->values.count; i++)
        if (layout_has_halo(buffer->values.at[i]->layout))
            return false;
    return true;
}

static void overwrite_an_operand(Buffers *buffers, const Value *result) {
    const Node *node = result->node;
    for (int i = 0; i < node->operands.count; i++) {
        const Value *x = node->operands.at[i];
        if (buffers->lives[x->id].last == buffers->lives[result->id].first &&
            type_equal(x->type, result->type) && is_plain(buffers, x) &&
            can_share(buffers, buffer_of(buffers, x), buffer_of(buffers, result))) {
            buffers_merge(buffers, x, result);
            return;
        }
    }
}

void overwrite_dying_operands(Buffers *buffers) {
    for (int position = 0; position < buffers->timeline.count; position++) {
        const Node *node = buffers->timeline.at[position];
        if (!node || (node->primitive != &prim_fusion && node->primitive != &prim_stage))
            continue;
        for (int i = 0; i < node->results.count; i++) {
            const Value *result = node->results.at[i];
            if (is_plain(buffers, result))
                overwrite_an_operand(buffers, result);
        }
    }
}
