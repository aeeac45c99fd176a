#include "master/schedule/grouping.h"

#include "common/ir/rewrite.h"
#include "common/primitives/primitives.h"
#include "common/primitives/regions.h"

enum {
    MOST_GROUPS_SEARCHED = 256
};

Grouping grouping_create(Arena *arena, Program *program) {
    return (Grouping){arena, program, ARENA_ARRAY(arena, Member, program->node_count),
                      ARENA_ARRAY(arena, Readers, program->value_count)};
}

void grouping_enter(Grouping *grouping, const Region *region) {
    grouping->region = region;
    for (int n = 0; n < region->nodes.count; n++) {
        Node *node = region->nodes.at[n];
        Group *group = ARENA_NEW(grouping->arena, Group);
        LIST_PUSH(grouping->arena, &group->members, node);
        grouping->members[node->id] = (Member){group, n, dim_rule_of(grouping->arena, node)};
        for (int i = 0; i < node->operands.count; i++)
            LIST_PUSH(grouping->arena, &grouping->readers[node->operands.at[i]->id].nodes, node);
    }
    for (int i = 0; i < region->results.count; i++)
        grouping->readers[region->results.at[i]->id].is_result = true;
}

Group *group_making(const Grouping *grouping, const Value *value) {
    return value->node ? grouping->members[value->node->id].group : NULL;
}

bool read_outside(const Grouping *grouping, const Value *value, const Group *a, const Group *b) {
    const Readers *readers = &grouping->readers[value->id];
    for (int i = 0; i < readers->nodes.count; i++) {
        const Group *group = grouping->members[readers->nodes.at[i]->id].group;
        if (group != a && group != b)
            return true;
    }
    return readers->is_result;
}

typedef struct {
    Grouping *grouping;
    const Group *start;
    const Group *goal;
    int last_position;
    int budget;
} Walk;

static bool reaches_goal(Walk *walk, const Group *group) {
    if (--walk->budget < 0)
        return true;
    for (int m = 0; m < group->members.count; m++) {
        const Values *results = &group->members.at[m]->results;
        for (int i = 0; i < results->count; i++) {
            const Nodes *readers = &walk->grouping->readers[results->at[i]->id].nodes;
            for (int r = 0; r < readers->count; r++) {
                const Member *reader = &walk->grouping->members[readers->at[r]->id];
                Group *next = reader->group;
                if (reader->position > walk->last_position)
                    break;
                if (next == walk->goal && group != walk->start)
                    return true;
                if (next == walk->goal || next == group || next->visit == walk->grouping->visit)
                    continue;
                next->visit = walk->grouping->visit;
                if (reaches_goal(walk, next))
                    return true;
            }
        }
    }
    return false;
}

static bool reaches_indirectly(Grouping *grouping, Group *from, Group *to, const Node *latest) {
    Walk walk = {grouping, from, to, grouping->members[latest->id].position, MOST_GROUPS_SEARCHED};
    grouping->visit++;
    return reaches_goal(&walk, from);
}

bool groups_can_merge(Grouping *grouping, Group *a, Group *b, const Node *latest) {
    return !reaches_indirectly(grouping, a, b, latest) &&
           !reaches_indirectly(grouping, b, a, latest);
}

static bool group_reads_as(const Grouping *grouping, const Group *readers, const Group *makers,
                           ReadingTest test) {
    for (int m = 0; m < readers->members.count; m++) {
        const Node *node = readers->members.at[m];
        for (int i = 0; i < node->operands.count; i++)
            if (group_making(grouping, node->operands.at[i]) == makers && !test(grouping, node, i))
                return false;
    }
    return true;
}

bool groups_read_as(const Grouping *grouping, const Group *a, const Group *b, ReadingTest test) {
    return group_reads_as(grouping, a, b, test) && group_reads_as(grouping, b, a, test);
}

void groups_merge(Grouping *grouping, Group *into, const Group *from) {
    for (int m = 0; m < from->members.count; m++) {
        Node *node = from->members.at[m];
        Member *member = &grouping->members[node->id];
        member->group = into;
        LIST_PUSH(grouping->arena, &into->members, node);
        Node **at = &into->members.at[into->members.count - 1];
        for (; at > into->members.at && grouping->members[at[-1]->id].position > member->position;
             at--)
            at[0] = at[-1];
        *at = node;
    }
}

Node *group_outline(const Grouping *grouping, const Group *group, const Primitive *primitive,
                    const Attributes *attributes) {
    Program *program = grouping->program;
    Origin origin = group->members.at[group->members.count - 1]->origin;
    Node *outer = node_create(program, primitive, attributes, NO_VALUES, origin);
    Region *region = region_create(program);
    LIST_PUSH(program->arena, &outer->regions, region);
    g_autoptr(GHashTable) inner = g_hash_table_new(NULL, NULL);
    for (int m = 0; m < group->members.count; m++) {
        Node *node = group->members.at[m];
        for (int i = 0; i < node->operands.count; i++) {
            Value *operand = node->operands.at[i];
            if (!g_hash_table_contains(inner, operand)) {
                Value *parameter = region_add_parameter(program, region, operand->type);
                parameter->layout = operand->layout;
                g_hash_table_insert(inner, operand, parameter);
                LIST_PUSH(program->arena, &outer->operands, operand);
            }
            node->operands.at[i] = g_hash_table_lookup(inner, operand);
        }
        Values results = node->results;
        node->results = (Values){0};
        for (int i = 0; i < results.count; i++) {
            Value *result = results.at[i];
            Value *made = node_add_result(program, node, result->type);
            made->layout = result->layout;
            g_hash_table_insert(inner, result, made);
            if (read_outside(grouping, result, group, NULL)) {
                result->node = outer;
                result->index = outer->results.count;
                LIST_PUSH(program->arena, &outer->results, result);
                LIST_PUSH(program->arena, &region->results, made);
            }
        }
        LIST_PUSH(program->arena, &region->nodes, node);
    }
    return outer;
}

FusedLoops *fused_loops_of(const Grouping *grouping, const Node *node) {
    if (node->primitive != &prim_fusion || dims_product(node->attributes->shape) == 0 ||
        fusion_lookup(node))
        return NULL;
    FusedLoops loops = {node->attributes->shape,
                        node->attributes->axes,
                        node->split,
                        node->regions.at[0]->nodes.count,
                        node->operands.count + node->results.count,
                        node_contains(node, &prim_check)};
    return arena_copy(grouping->arena, &loops, sizeof loops);
}

void groups_try_fusing(Grouping *grouping, Group *major, Group *minor, ReadingTest test,
                       const Node *latest) {
    if (!groups_read_as(grouping, major, minor, test) ||
        !groups_can_merge(grouping, major, minor, latest))
        return;
    FusedLoops *loops = major->state;
    const FusedLoops *added = minor->state;
    loops->nodes += added->nodes;
    loops->buffers += added->buffers;
    loops->checks |= added->checks;
    groups_merge(grouping, major, minor);
}

// The inner fusions give way to their own nodes.
static Node *outline_fused(void *context, const Group *group) {
    if (group->members.count == 1)
        return NULL;
    const Grouping *grouping = context;
    const FusedLoops *loops = group->state;
    Attributes attributes = {.shape = loops->shape, .axes = loops->axes};
    Node *fusion = group_outline(grouping, group, &prim_fusion, &attributes);
    fusion->split = loops->split;
    Region *region = fusion->regions.at[0];
    Nodes parts = region->nodes;
    region->nodes = (Nodes){0};
    Builder builder = builder_for(grouping->program, region, NULL);
    for (int n = 0; n < parts.count; n++) {
        Node *part = parts.at[n];
        apply_replacements(&part->operands);
        Values results = build_inlined(&builder, part->regions.at[0], part->operands);
        for (int i = 0; i < results.count; i++)
            part->results.at[i]->replacement = results.at[i];
    }
    apply_replacements(&region->results);
    for (int i = 0; i < region->parameters.count; i++)
        region->parameters.at[i]->layout = (Layout){0};
    return fusion;
}

void grouping_leave(Grouping *grouping, Region *region,
                    Node *(*outline)(void *context, const Group *group), void *context) {
    Nodes wanted = {0};
    for (int n = 0; n < region->nodes.count; n++) {
        const Group *group = grouping->members[region->nodes.at[n]->id].group;
        if (region->nodes.at[n] != group->members.at[group->members.count - 1])
            continue;
        Node *outlined = outline(context, group);
        for (int m = 0; m < (outlined ? 1 : group->members.count); m++)
            LIST_PUSH(grouping->arena, &wanted, outlined ? outlined : group->members.at[m]);
    }
    place_in_order(grouping->program, region, wanted);
}

void grouping_leave_fused(Grouping *grouping, Region *region) {
    grouping_leave(grouping, region, outline_fused, grouping);
}

typedef struct {
    Node *node;
    int next_operand;
} Frame;

void place_in_order(Program *program, Region *region, Nodes wanted) {
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) stack = g_array_new(false, false, sizeof(Frame));
    region->nodes = (Nodes){0};
    for (int n = 0; n < wanted.count; n++) {
        for (Node *next = wanted.at[n]; next || stack->len > 0;) {
            if (next && g_hash_table_add(seen, next))
                g_array_append_vals(stack, &(Frame){next}, 1);
            if (stack->len == 0)
                break;
            Frame *top = &g_array_index(stack, Frame, stack->len - 1);
            next = NULL;
            if (top->next_operand < top->node->operands.count) {
                next = top->node->operands.at[top->next_operand++]->node;
            } else {
                LIST_PUSH(program->arena, &region->nodes, top->node);
                g_array_set_size(stack, stack->len - 1);
            }
        }
    }
}
