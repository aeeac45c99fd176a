#include "master/import/nesting.h"

#include "master/ops/state.h"

#include <string.h>

typedef struct {
    Arena *arena;
    Nesting *nesting;
    GHashTable *known; // from a loop's name, or a condition's place and predicate, to its Construct
    Source *origins;   // for each Identity: the tensor that it stands for
    Error *error;
} Finder;

static const GraphNode *node_at(const Nesting *nesting, int id) {
    return &nesting->graph->nodes.at[id];
}

static bool is_fed(const Nesting *nesting, Source source) {
    return nesting->is_fed && nesting->is_fed(nesting->context, source);
}

static bool has_role(const Nesting *nesting, Source source, Role role) {
    return !is_fed(nesting, source) && node_at(nesting, source.node)->role == role;
}

bool nesting_waits_for(const Nesting *nesting, const GraphNode *node, Source input) {
    return !is_fed(nesting, input) &&
           !(node->role == ROLE_MERGE && has_role(nesting, input, ROLE_NEXT_ITERATION));
}

const Part *nesting_part_of(const Nesting *nesting, Source source) {
    if (is_fed(nesting, source))
        return &nesting->top;
    const Construct *joint = nesting->joints[source.node];
    if (has_role(nesting, source, ROLE_ENTER))
        return &joint->parts[PART_HEAD];
    if (has_role(nesting, source, ROLE_SWITCH) && joint && source.index != CONTROL_INPUT)
        return &joint->parts[source.index != 0];
    return nesting->homes[source.node];
}

static const Part *outside(const Part *part) {
    const Construct *owner = part->owner;
    bool is_body = owner->is_loop && part == &owner->parts[PART_BODY];
    return is_body ? &owner->parts[PART_HEAD] : owner->parent;
}

// The nearest part that is not a branch.
static const Part *frame_of(const Part *part) {
    while (part->owner && !part->owner->is_loop)
        part = outside(part);
    return part;
}

static bool lies_within(const Part *inner, const Part *outer) {
    while (inner->depth > outer->depth)
        inner = outside(inner);
    return inner == outer;
}

static bool refuse(Finder *finder, int id, const char *reason) {
    const GraphNode *node = node_at(finder->nesting, id);
    return FAIL(finder->error, ERROR_INVALID,
                "node '%.200s' (%.200s) %s, unlike the control flow of tf.cond and tf.while_loop",
                node->name, node->def->op, reason);
}

static Construct *construct_for(Finder *finder, char *key, bool is_loop, const Part *parent) {
    Nesting *nesting = finder->nesting;
    Construct *construct = g_hash_table_lookup(finder->known, key);
    if (construct)
        return construct;
    construct = ARENA_NEW(finder->arena, Construct);
    int id = nesting->constructs.count;
    *construct = (Construct){is_loop, id, parent, .predicate = {.node = -1}};
    for (int i = 0; i < 2; i++)
        construct->parts[i] = (Part){construct, 2 * id + i + 1, parent->depth + 1 + (is_loop && i)};
    LIST_PUSH(finder->arena, &nesting->constructs, construct);
    g_hash_table_insert(finder->known, key, construct);
    return construct;
}

// The innermost of the inputs' parts, which must all lie around it.
static bool place_by_inputs(Finder *finder, int id) {
    const Nesting *nesting = finder->nesting;
    const GraphNode *node = node_at(nesting, id);
    const Part *home = NULL;
    for (int i = 0; i < node->inputs.count; i++) {
        Source input = node->inputs.at[i];
        if (has_role(nesting, input, ROLE_NEXT_ITERATION) && node->role == ROLE_MERGE)
            continue;
        const Part *part = nesting_part_of(nesting, input);
        // The gradient of a loop in a branch repeats the condition in its body, with no Merge.
        if (node->role == ROLE_TRIGGER || node->role == ROLE_NEXT_ITERATION)
            part = frame_of(part);
        if (home && frame_of(home)->owner != frame_of(part)->owner)
            return refuse(finder, id, "has inputs from different loops");
        if (!home || lies_within(part, home))
            home = part;
        else if (!lies_within(home, part))
            return refuse(finder, id, "has inputs from different branches");
    }
    nesting->homes[id] = home ? home : &nesting->top;
    return true;
}

static Source origin_of(const Finder *finder, Source source) {
    return has_role(finder->nesting, source, ROLE_IDENTITY) ? finder->origins[source.node] : source;
}

// An Identity of a reference reads it, and so stands for nothing else.
static void place_identity(Finder *finder, int id) {
    const GraphNode *node = node_at(finder->nesting, id);
    const GraphNode *source = node_at(finder->nesting, node->inputs.at[0].node);
    bool reads = source->role == ROLE_VARIABLE || (source->spec && source->spec->outputs[0] == '&');
    finder->origins[id] = reads ? (Source){id} : origin_of(finder, node->inputs.at[0]);
}

static bool place_switch(Finder *finder, int id) {
    Nesting *nesting = finder->nesting;
    const Part *home = nesting->homes[id];
    Source predicate = node_at(nesting, id)->inputs.at[1];
    Source origin = origin_of(finder, predicate);
    if (has_role(nesting, origin, ROLE_LOOP_CONDITION)) {
        Construct *loop = home->owner;
        if (!loop || !loop->is_loop || loop->predicate.node != origin.node)
            return refuse(finder, id, "uses the predicate of a loop that it is not in");
        nesting->homes[id] = &loop->parts[PART_BODY];
        LIST_PUSH(finder->arena, &loop->switches, id);
        return true;
    }
    char *key = arena_printf(finder->arena, "if %d %d %d %s", home->id, origin.node, origin.index,
                             origin.argument ? origin.argument : "");
    Construct *condition = nesting->joints[id] = construct_for(finder, key, false, home);
    if (condition->entries.count == 0)
        condition->predicate = predicate;
    LIST_PUSH(finder->arena, &condition->entries, id);
    return true;
}

static bool place_enter(Finder *finder, int id) {
    Nesting *nesting = finder->nesting;
    const AttrValue *name =
        node_attribute(node_at(nesting, id), "frame_name", TENSORFLOW__ATTR_VALUE__VALUE_S);
    if (!name || name->s.len == 0)
        return refuse(finder, id, "names no frame");
    char *key = arena_printf(finder->arena, "loop %.*s", (int)name->s.len, (char *)name->s.data);
    Construct *loop = nesting->joints[id] = construct_for(finder, key, true, nesting->homes[id]);
    if (!lies_within(loop->parent, nesting->homes[id]))
        return refuse(finder, id, "enters its loop from another place than the others");
    LIST_PUSH(finder->arena, &loop->entries, id);
    return true;
}

static bool is_in(const Part *part, int which_of_a_loop) {
    return part->owner && part->owner->is_loop && part == &part->owner->parts[which_of_a_loop];
}

static bool is_loop_merge(const Nesting *nesting, Source source) {
    return has_role(nesting, source, ROLE_MERGE) && !nesting->joints[source.node];
}

static bool place_exit(Finder *finder, int id) {
    Nesting *nesting = finder->nesting;
    Source input = node_at(nesting, id)->inputs.at[0];
    if (!has_role(nesting, input, ROLE_SWITCH) || nesting->joints[input.node] || input.index != 0 ||
        !is_loop_merge(nesting, node_at(nesting, input.node)->inputs.at[0]))
        return refuse(finder, id, "does not take a loop's last value");
    nesting->homes[id] = nesting->homes[input.node]->owner->parent;
    return true;
}

static bool place_loop_condition(Finder *finder, int id) {
    const Part *home = finder->nesting->homes[id];
    if (!is_in(home, PART_HEAD) || home->owner->predicate.node >= 0)
        return refuse(finder, id, "is not the one predicate of a loop");
    home->owner->predicate = (Source){id};
    return true;
}

static bool place_loop_merge(Finder *finder, int id) {
    const Nesting *nesting = finder->nesting;
    const GraphNode *node = node_at(nesting, id);
    bool enter_is_first = has_role(nesting, node->inputs.at[0], ROLE_ENTER);
    if (node->data_inputs != 2 || !has_role(nesting, node->inputs.at[!enter_is_first], ROLE_ENTER))
        return refuse(finder, id, "does not join an Enter and a NextIteration");
    if (!place_by_inputs(finder, id))
        return false;
    if (!is_in(nesting->homes[id], PART_HEAD))
        return refuse(finder, id, "waits for its own loop's body");
    LIST_PUSH(finder->arena, &nesting->homes[id]->owner->merges, id);
    return true;
}

static bool place_merge(Finder *finder, int id) {
    Nesting *nesting = finder->nesting;
    const GraphNode *node = node_at(nesting, id);
    for (int i = 0; i < node->data_inputs; i++)
        if (has_role(nesting, node->inputs.at[i], ROLE_NEXT_ITERATION))
            return place_loop_merge(finder, id);
    if (node->data_inputs != 2)
        return refuse(finder, id, "does not join two values");
    const Part *first = nesting_part_of(nesting, node->inputs.at[0]);
    const Part *second = nesting_part_of(nesting, node->inputs.at[1]);
    if (first == second || first->owner != second->owner || first->owner->is_loop)
        return refuse(finder, id, "does not join the two branches of one condition");
    nesting->joints[id] = first->owner;
    nesting->homes[id] = first->owner->parent;
    return true;
}

static bool place(Finder *finder, int id) {
    const GraphNode *node = node_at(finder->nesting, id);
    int needed =
        (node->role == ROLE_SWITCH) * 2 + (node->role == ROLE_IDENTITY) + (node->role == ROLE_EXIT);
    if (node->data_inputs < needed)
        return refuse(finder, id, "has too few inputs");
    if (node->role == ROLE_MERGE)
        return place_merge(finder, id);
    if (!place_by_inputs(finder, id))
        return false;
    if (finder->nesting->homes[id]->depth > MAX_NESTING)
        return FAIL(finder->error, ERROR_EXHAUSTED, "control flow is nested more than %d deep",
                    MAX_NESTING);
    switch (node->role) {
    case ROLE_IDENTITY:
        place_identity(finder, id);
        return true;
    case ROLE_SWITCH:
        return place_switch(finder, id);
    case ROLE_ENTER:
        return place_enter(finder, id);
    case ROLE_EXIT:
        return place_exit(finder, id);
    case ROLE_LOOP_CONDITION:
        return place_loop_condition(finder, id);
    default:
        return true;
    }
}

// The head's own values are at hand in the body only if the head is lowered there again.
static void note_uses_of_head(const Nesting *nesting, int id) {
    const GraphNode *node = node_at(nesting, id);
    for (int i = 0; i < node->data_inputs; i++) {
        Source input = node->inputs.at[i];
        const Part *part = nesting_part_of(nesting, input);
        if (!is_in(part, PART_HEAD) || has_role(nesting, input, ROLE_ENTER) ||
            has_role(nesting, input, ROLE_LOOP_CONDITION) || is_loop_merge(nesting, input))
            continue;
        if (lies_within(nesting->homes[id], &part->owner->parts[PART_BODY]) ||
            node->role == ROLE_NEXT_ITERATION)
            part->owner->body_needs_head = true;
    }
}

static bool check_loop(Finder *finder, const Construct *loop) {
    const Nesting *nesting = finder->nesting;
    if (loop->predicate.node < 0)
        return refuse(finder, loop->entries.at[0], "enters a loop that nothing leaves");
    for (int i = 0; i < loop->merges.count; i++) {
        const GraphNode *merge = node_at(nesting, loop->merges.at[i]);
        for (int input = 0; input < 2; input++)
            if (nesting_part_of(nesting, merge->inputs.at[input])->owner != loop)
                return refuse(finder, loop->merges.at[i], "has inputs from different loops");
    }
    return true;
}

bool nesting_find(Arena *arena, Nesting *nesting, NodeIds order, Error *error) {
    int count = nesting->graph->nodes.count;
    nesting->homes = ARENA_ARRAY(arena, const Part *, count);
    nesting->joints = ARENA_ARRAY(arena, Construct *, count);
    g_autoptr(GHashTable) known = g_hash_table_new(g_str_hash, g_str_equal);
    Finder finder = {arena, nesting, known, ARENA_ARRAY(arena, Source, count), error};
    for (int i = 0; i < order.count; i++)
        if (!place(&finder, order.at[i]))
            return false;
    for (int i = 0; i < order.count; i++)
        note_uses_of_head(nesting, order.at[i]);
    for (int i = 0; i < nesting->constructs.count; i++)
        if (nesting->constructs.at[i]->is_loop && !check_loop(&finder, nesting->constructs.at[i]))
            return false;
    return true;
}
