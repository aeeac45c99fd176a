#include "master/ops/control/control.h"
#include "master/ops/control/form.h"
#include "master/ops/control/scope.h"
#include "master/ops/host.h"

typedef struct {
    Builder *b;
    int count;
    Scope **scopes;
    Edges *results; // for each branch: its own, and then the contents of each of `written`
    Resources written;
} Choice;

Value *build_truth(Builder *b, Edge predicate) {
    if (predicate.kind == EDGE_REFERENCE)
        predicate = variable_read(b, predicate.resource);
    if (holds_strings(predicate)) {
        const Strings *strings = edge_strings(b, predicate);
        bool is_scalar = strings->shape.rank == 0;
        return build_integer(b, DTYPE_BOOL,
                             is_scalar ? strings->at[0].length > 0 : strings_count(strings) > 0);
    }
    if (predicate.kind != EDGE_TENSOR)
        return build_failure(b, ERROR_INVALID, "the predicate must be a tensor, not %s",
                             edge_text(predicate).text);
    Value *x = predicate.tensor;
    if (rank_of(x) > 0)
        x = build_count(b, x, dims_sequence(0, rank_of(x)));
    return build_convert(b, x, DTYPE_BOOL);
}

static void lower_branches(Choice *choice, State *state, const Branches *branches) {
    Builder *b = choice->b;
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (int i = 0; i < choice->count && !b->failed; i++) {
        Scope *scope = choice->scopes[i] = scope_enter(b, state);
        choice->results[i] = branches->lower(&scope->b, branches->context, i);
        scope_leave(scope);
        if (choice->results[i].count != choice->results[0].count)
            build_failure(b, ERROR_INVALID, "the branches give different numbers of results");
        for (int c = 0; c < scope->changes.count; c++)
            if (g_hash_table_add(seen, scope->changes.at[c].resource))
                LIST_PUSH(b->program->arena, &choice->written, scope->changes.at[c].resource);
    }
    for (int i = 0; i < choice->count && !b->failed; i++)
        for (int w = 0; w < choice->written.count; w++)
            LIST_PUSH(b->program->arena, &choice->results[i],
                      scope_contents(choice->scopes[i], choice->written.at[w]));
}

// The tensor that all branches give, if they do and it can be had outside them. Else NULL.
static Value *common_tensor(const Choice *choice, int slot) {
    Builder *b = choice->b;
    Edge common = {EDGE_NONE};
    for (int i = 0; i < choice->count; i++) {
        Edge edge = choice->results[i].at[slot];
        if (common.kind == EDGE_NONE)
            common = edge;
        if (edge.kind == EDGE_NONE || (edge.kind == EDGE_TENSOR && edge.tensor == common.tensor))
            continue;
        const Tensor *first = edge_small_constant(b, common), *other = edge_small_constant(b, edge);
        if (!first || !other || !tensor_equal(first, other))
            return NULL;
    }
    if (common.kind == EDGE_TENSOR && scope_is_outside(choice->scopes[0], common.tensor))
        return common.tensor;
    return edge_small_constant(b, common) ? build_constant(b, common.tensor->known) : NULL;
}

// Has every region return the slot in one form.
static Form return_slot(const Choice *choice, int slot) {
    Form form = {EDGE_NONE};
    for (int i = 0; i < choice->count; i++) {
        Form own = form_of(choice->results[i].at[slot]);
        form = form_join(choice->b, &form, &own);
    }
    for (int i = 0; i < choice->count && !choice->b->failed; i++) {
        Builder *inner = &choice->scopes[i]->b;
        Values leaves = edge_leaves_as(inner, choice->results[i].at[slot], &form);
        for (int leaf = 0; leaf < leaves.count; leaf++)
            LIST_PUSH(inner->program->arena, &inner->region->results, leaves.at[leaf]);
        choice->b->failed = inner->failed;
    }
    return form;
}

static Node *build_case(const Choice *choice, Value *index) {
    Arena *arena = choice->b->program->arena;
    if (choice->b->failed)
        return NULL;
    Values captured = scopes_close(choice->scopes, choice->count);
    Values operands = NO_VALUES;
    Regions regions = {0};
    LIST_PUSH(arena, &operands, index);
    for (int i = 0; i < captured.count; i++)
        LIST_PUSH(arena, &operands, captured.at[i]);
    for (int i = 0; i < choice->count; i++)
        LIST_PUSH(arena, &regions, choice->scopes[i]->b.region);
    return build_node(choice->b, &prim_case, NULL, operands, regions);
}

static Edges build_regions(Builder *b, State *state, Value *index, const Branches *branches) {
    Arena *arena = b->program->arena;
    Choice choice = {b, branches->count, ARENA_ARRAY(arena, Scope *, branches->count),
                     ARENA_ARRAY(arena, Edges, branches->count)};
    lower_branches(&choice, state, branches);
    int slots = b->failed ? 0 : choice.results[0].count;
    Edge *results = ARENA_ARRAY(arena, Edge, slots);
    Form *forms = ARENA_ARRAY(arena, Form, slots);
    for (int slot = 0; slot < slots; slot++) {
        Value *common = common_tensor(&choice, slot);
        if (common)
            results[slot] = tensor_edge(common);
        else
            forms[slot] = return_slot(&choice, slot);
    }
    const Node *node = build_case(&choice, index);
    if (!node)
        return (Edges){0};
    for (int slot = 0, leaf = 0; slot < slots; leaf += form_leaf_count(&forms[slot++]))
        if (forms[slot].kind != EDGE_NONE)
            results[slot] = edge_from_leaves(b, &forms[slot], node->results.at + leaf);
    int own = slots - choice.written.count;
    for (int w = 0; w < choice.written.count; w++)
        state_write(state, choice.written.at[w], results[own + w]);
    return (Edges){results, own, own};
}

// A probe for a branch that is not taken would run in every step, and recompile, for nothing.
static Edges build_regions_without_probes(Builder *b, State *state, Value *index,
                                          const Branches *branches) {
    Builder before = *b;
    b->probe = NULL;
    Edges results = build_regions(b, state, index, branches);
    b->probe = before.probe;
    return results;
}

Edges build_branches(Builder *b, State *state, Value *index, const Branches *branches) {
    int64_t taken = 0;
    if (!b->failed && !constant_integer(b, index, &taken)) {
        Attempt attempt = attempt_begin(b);
        Edges results = build_regions_without_probes(b, state, index, branches);
        if (!attempt_retract(&attempt, b))
            return results;
        // Inside a loop the predicate may change while what the branches probe for does not.
        if (b->probe && !build_known(b, index, "a predicate") &&
            b->error->code == ERROR_UNSUPPORTED && attempt_retract(&attempt, b))
            return build_regions(b, state, index, branches);
        taken = attempt_decide(&attempt, b, index);
    }
    if (b->failed)
        return (Edges){0};
    bool in_range = taken >= 0 && taken < branches->count;
    return branches->lower(b, branches->context, in_range ? (int)taken : branches->count - 1);
}
