// From the last node to the first, finds the tail of each value that nothing will look at. A kernel
// stops short of a tail that it would only write for nobody, or in which it would combine nothing.
#include "common/ir/rewrite.h"
#include "common/primitives/regions.h"
#include "master/schedule/schedule.h"
#include "master/schedule/tails.h"

typedef struct {
    Program *program;
    Arena *arena;
    Tails tails;
    bool *is_read;  // by value id
    Tail *unread;   // by value id: what all of its readers so far pass over
    Value **stored; // by a size's id: its first buffer that every worker has
    int *positions; // by value id: one more than its node's, in the region
} Limiter;

static void note_reading(const Limiter *l, const Value *value, Tail unread) {
    bool agrees = !l->is_read[value->id] || tails_equal(l->unread[value->id], unread);
    l->unread[value->id] = agrees ? unread : (Tail){0};
    l->is_read[value->id] = true;
}

static void note_passing(const Limiter *l, Values from, Values to) {
    for (int i = 0; i < from.count; i++)
        note_reading(l, from.at[i], l->unread[to.at[i]->id]);
}

// By label.
static Tail unread_of_result(const Limiter *l, const Node *node, const DimRule *rule, int result) {
    const Value *value = node->results.at[result];
    Tail tail = tail_by_label(l->unread[value->id], rule, &rule->results[result], value);
    return (rule->indivisible | rule->addressed) >> tail.axis & 1 ? (Tail){0} : tail;
}

// The loop along which an accumulating node finds nothing more to combine.
static Tail neutral_tail(const Limiter *l, const Node *node) {
    Value *const *x = node->operands.at;
    DType dtype = x[0]->type.dtype;
    if (node->primitive == &prim_scatter || node->primitive == &prim_segment_reduce)
        return dtype_is(x[1]->type.dtype, KIND_SIGNED)
                   ? tail_filled_with(&l->tails, x[1], (Scalar){.integer = -1})
                   : (Tail){0};
    bool multiplies = node->primitive == &prim_sum_products;
    if (!multiplies && node->primitive != &prim_reduce)
        return (Tail){0};
    Scalar identity =
        multiplies ? (Scalar){0} : combiner_identity(node->attributes->combiner, dtype);
    Tail tail = tail_filled_with(&l->tails, x[0], identity);
    bool is_neutral =
        dims_find(node->attributes->axes, tail.axis) >= 0 &&
        (!multiplies || tails_equal(tail, tail_filled_with(&l->tails, x[1], identity)));
    return is_neutral ? tail : (Tail){0};
}

// What a mask or a limit hides of an operand.
static Tail hidden_tail(const Limiter *l, const Node *node, int operand) {
    if (node->primitive == &prim_limit && operand == 0)
        return (Tail){l->tails.sizes[node->operands.at[1]->id], (int)node->attributes->axis};
    if (node->primitive == &prim_select && operand == 1)
        return tail_filled_with(&l->tails, node->operands.at[0], (Scalar){0});
    return (Tail){0};
}

// `skipped` is what the node's kernel leaves out of an accumulation.
static void note_plain_node(const Limiter *l, const Node *node, Tail skipped) {
    bool accumulates = node->primitive->class == CLASS_ACCUMULATE;
    bool passes = node->results.count == 1 && node->regions.count == 0 &&
                  (l->unread[node_result(node)->id].size || (accumulates && skipped.size));
    const DimRule *rule = passes ? dim_rule_of(l->arena, node) : NULL;
    Tail along = !rule ? (Tail){0} : unread_of_result(l, node, rule, 0);
    if (accumulates && skipped.size)
        along = skipped;
    for (int i = 0; i < node->operands.count; i++) {
        const Value *x = node->operands.at[i];
        Tail unread = rule ? tail_by_axis(along, rule, &rule->operands[i], x) : (Tail){0};
        note_reading(l, x, unread.size ? unread : hidden_tail(l, node, i));
    }
}

// Returns whether every check is sure to hold in the tail that its readers pass over.
static bool note_body(const Limiter *l, const Region *body, Tail skipped) {
    bool checks_hold = true;
    for (int n = body->nodes.count - 1; n >= 0; n--) {
        const Node *node = body->nodes.at[n];
        if (node->primitive == &prim_check) {
            Tail unread = l->unread[node_result(node)->id];
            Tail holding = tail_filled_with(&l->tails, node->operands.at[0], (Scalar){.bits = 1});
            checks_hold &= unread.size == skipped.size && tails_equal(unread, holding);
            note_reading(l, node->operands.at[0], (Tail){0});
        }
        note_plain_node(l, node, skipped);
    }
    return checks_hold;
}

static bool can_skip(const Limiter *l, const Node *fusion, const DimRule *rule, Tail tail) {
    const Value *size = tail.size ? l->stored[tail.size->id] : NULL;
    if (!size || l->positions[size->id] >= l->positions[node_result(fusion)->id] ||
        tail.axis >= fusion->attributes->shape.rank || rule->extents.at[tail.axis] <= 1)
        return false;
    bool accumulates = false;
    for (int i = 0; i < fusion->results.count; i++) {
        const Value *result = fusion->results.at[i];
        if (axis_with_label(&rule->results[i], tail.axis) < 0)
            accumulates = true;
        else if (!tails_equal(tail_by_label(l->unread[result->id], rule, &rule->results[i], result),
                              tail))
            return false;
    }
    if (!accumulates)
        return !((rule->indivisible | rule->addressed) >> tail.axis & 1);
    const Nodes *nodes = &fusion->regions.at[0]->nodes;
    for (int n = 0; n < nodes->count; n++)
        if (nodes->at[n]->primitive->class == CLASS_ACCUMULATE &&
            !tails_equal(neutral_tail(l, nodes->at[n]), tail))
            return false;
    return fusion_accumulator(fusion);
}

static Tail tail_to_skip(const Limiter *l, const Node *fusion) {
    const Node *accumulator = fusion_accumulator(fusion);
    Tail neutral = accumulator ? neutral_tail(l, accumulator) : (Tail){0};
    if (!neutral.size && !l->unread[node_result(fusion)->id].size)
        return (Tail){0};
    const DimRule *rule = dim_rule_of(l->arena, fusion);
    Tail unread = unread_of_result(l, fusion, rule, 0);
    if (can_skip(l, fusion, rule, unread))
        return unread;
    return can_skip(l, fusion, rule, neutral) ? neutral : (Tail){0};
}

static void prepend(Arena *arena, Values *values, Value *first) {
    Values all = NO_VALUES;
    LIST_PUSH(arena, &all, first);
    for (int i = 0; i < values->count; i++)
        LIST_PUSH(arena, &all, values->at[i]);
    *values = all;
}

static void limit_fusion(Program *program, Node *fusion, int loop, Value *size) {
    Region *body = fusion->regions.at[0];
    Value *parameter = region_add_parameter(program, body, size->type);
    body->parameters.count--;
    prepend(program->arena, &body->parameters, parameter);
    prepend(program->arena, &fusion->operands, size);
    for (int i = 0; i < body->parameters.count; i++)
        body->parameters.at[i]->index = i;
    Attributes *attributes = arena_copy(program->arena, fusion->attributes, sizeof *attributes);
    attributes->limited = true;
    attributes->axis = loop;
    fusion->attributes = attributes;
}

static void note_fusion(const Limiter *l, Node *fusion) {
    const Region *body = fusion->regions.at[0];
    Tail skipped = tail_to_skip(l, fusion);
    note_passing(l, body->results, fusion->results);
    bool checks_hold = note_body(l, body, skipped);
    if (skipped.size && !checks_hold)
        note_body(l, body, (Tail){0});
    note_passing(l, fusion->operands, body->parameters);
    if (skipped.size && checks_hold)
        limit_fusion(l->program, fusion, skipped.axis, l->stored[skipped.size->id]);
}

static void note_stored(const Limiter *l, Values values, int position) {
    for (int i = 0; i < values.count; i++) {
        Value **stored = &l->stored[l->tails.sizes[values.at[i]->id]->id];
        l->positions[values.at[i]->id] = position;
        if (!*stored && values.at[i]->layout.kind == LAYOUT_REPLICATED)
            *stored = values.at[i];
    }
}

// A fetch is cut to its size.
static Tail unread_of_output(const Limiter *l, const Region *region, int output) {
    const Ports *ports = &l->program->outputs;
    const Port *next =
        region == l->program->main && output + 1 < ports->count ? &ports->at[output + 1] : NULL;
    if (!next || next->kind != PORT_SIZE || ports->at[output].kind != PORT_FETCH)
        return (Tail){0};
    return (Tail){l->tails.sizes[region->results.at[output + 1]->id], next->axis};
}

static void limit_in_region(Region *region, void *context) {
    const Limiter *l = context;
    note_stored(l, region->parameters, 0);
    for (int n = 0; n < region->nodes.count; n++)
        note_stored(l, region->nodes.at[n]->results, n + 1);
    for (int i = 0; i < region->results.count; i++)
        note_reading(l, region->results.at[i], unread_of_output(l, region, i));
    for (int n = region->nodes.count - 1; n >= 0; n--) {
        Node *node = region->nodes.at[n];
        if (node->primitive == &prim_fusion)
            note_fusion(l, node);
        else if (node->primitive->class == CLASS_COLLECTIVE || node->primitive == &prim_copy)
            note_passing(l, node->operands, node->results);
        else
            note_plain_node(l, node, (Tail){0});
    }
}

// A kernel that would only copy.
static bool drop_lone_limit(Builder *b G_GNUC_UNUSED, Node *node, void *context G_GNUC_UNUSED) {
    if (node->primitive != &prim_fusion || node->results.count != 1)
        return false;
    const Value *x = node->regions.at[0]->results.at[0];
    if (!made_by(x, &prim_limit))
        return false;
    while (made_by(x, &prim_limit))
        x = x->node->operands.at[0];
    Value *source = x->node ? NULL : node->operands.at[x->index];
    return source && layout_equal(source->layout, node_result(node)->layout) &&
           replace_with(node, source);
}

bool limit_loops(Program *program, const Target *target, Error *error) {
    g_autoptr(Arena) arena = arena_create();
    int count = program->value_count;
    Limiter limiter = {program,
                       arena,
                       find_tails(arena, program),
                       ARENA_ARRAY(arena, bool, count),
                       ARENA_ARRAY(arena, Tail, count),
                       ARENA_ARRAY(arena, Value *, count),
                       ARENA_ARRAY(arena, int, count)};
    if (target->device == DEVICE_CPU)
        for_each_region(program->main, limit_in_region, &limiter);
    return rewrite_region(program, program->main, drop_lone_limit, NULL, error);
}
