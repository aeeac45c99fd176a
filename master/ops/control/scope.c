#include "master/ops/control/scope.h"

#include "common/ir/evaluate.h"

enum {
    COPIED_ELEMENTS = 256, // a larger constant is passed in
    MAX_HOISTED_DEPTH = 256,
};

bool scope_is_outside(const Scope *scope, const Value *value) {
    // A variable's input is added to the program wherever it is first named.
    return value->id < scope->first_value || program_port_of(scope->b.program, value);
}

// A copy of the value in the outer region, or NULL if it depends on the scope's parameters. Checks
// are not copied, since they might fail where the region does not run.
static Value *hoist(Scope *scope, Value *value, GHashTable *copies, int depth) {
    Value *copy = scope_is_outside(scope, value) ? value : g_hash_table_lookup(copies, value);
    const Node *node = value->node;
    if (copy || !node || node->results.count != 1 || node->regions.count > 0 ||
        node->primitive == &prim_check || depth > MAX_HOISTED_DEPTH)
        return copy;
    Program *program = scope->b.program;
    Node *twin =
        node_create(program, node->primitive, node->attributes, node->operands, node->origin);
    for (int i = 0; i < node->operands.count; i++) {
        twin->operands.at[i] = hoist(scope, node->operands.at[i], copies, depth + 1);
        if (!twin->operands.at[i])
            return NULL;
    }
    LIST_PUSH(program->arena, &scope->outer->region->nodes, twin);
    copy = node_add_result(program, twin, value->type);
    g_hash_table_insert(copies, value, copy);
    return copy;
}

// What is the same in every run of the region can be probed outside it.
static const Tensor *probe_outside(void *context, Program *program, Value *value, Error *error) {
    Scope *scope = context;
    g_autoptr(GHashTable) copies = g_hash_table_new(NULL, NULL);
    Value *outside = hoist(scope, value, copies, 0);
    if (!outside) {
        error_set(error, ERROR_UNSUPPORTED, "a shape depends on data within a loop or a branch");
        return NULL;
    }
    if (!outside->known)
        outside->known = scope->outer->probe(scope->outer->probe_context, program, outside, error);
    return outside->known;
}

Scope *scope_enter(Builder *outer, State *state) {
    Program *program = outer->program;
    Scope *scope = ARENA_NEW(program->arena, Scope);
    state_descend(outer, state);
    *scope = (Scope){*outer, outer, state, program->value_count, state->journal.count};
    scope->b.region = region_create(program);
    scope->b.probe = outer->probe ? probe_outside : NULL;
    scope->b.probe_context = scope;
    return scope;
}

void scope_leave(Scope *scope) {
    scope->changes = state_undo(scope->state, scope->journal_mark);
    state_ascend(scope->state);
    scope->outer->failed |= scope->b.failed;
}

Edge scope_contents(const Scope *scope, const Resource *resource) {
    for (int i = 0; i < scope->changes.count; i++)
        if (scope->changes.at[i].resource == resource)
            return scope->changes.at[i].contents;
    return resource->contents;
}

typedef struct {
    Scope *scope;
    GHashTable *inside; // from each value that the region uses to the one that stands for it there
    Values *captured;
} Closure;

static void add_parameter(Closure *closure, Value *outside) {
    Builder *b = &closure->scope->b;
    g_hash_table_insert(closure->inside, outside,
                        region_add_parameter(b->program, b->region, outside->type));
}

static void bring_inside(Closure *closure, Value **use) {
    Builder *b = &closure->scope->b;
    Value *value = *use;
    if (!g_hash_table_contains(closure->inside, value)) {
        if (dims_product(shape_of(value)) <= COPIED_ELEMENTS && value_constant(b->program, value)) {
            g_hash_table_insert(closure->inside, value, build_constant(b, value->known));
        } else {
            add_parameter(closure, value);
            LIST_PUSH(b->program->arena, closure->captured, value);
        }
    }
    *use = g_hash_table_lookup(closure->inside, value);
}

// Adds parameters for what is captured already, and captures what else the region needs.
static void close_region(Scope *scope, Values *captured) {
    Region *region = scope->b.region;
    g_autoptr(GHashTable) inside = g_hash_table_new(NULL, NULL);
    Closure closure = {scope, inside, captured};
    for (int i = 0; i < region->parameters.count; i++)
        g_hash_table_add(inside, region->parameters.at[i]);
    for (int i = 0; i < captured->count; i++)
        add_parameter(&closure, captured->at[i]);
    Nodes nodes = region->nodes;
    region->nodes = (Nodes){0};
    for (int n = 0; n < nodes.count; n++) {
        Node *node = nodes.at[n];
        for (int i = 0; i < node->operands.count; i++)
            bring_inside(&closure, &node->operands.at[i]);
        for (int i = 0; i < node->results.count; i++)
            g_hash_table_add(inside, node->results.at[i]);
        LIST_PUSH(scope->b.program->arena, &region->nodes, node);
    }
    for (int i = 0; i < region->results.count; i++)
        bring_inside(&closure, &region->results.at[i]);
}

Values scopes_close(Scope *const *scopes, int count) {
    Values captured = NO_VALUES;
    int *given = ARENA_ARRAY(scopes[0]->b.program->arena, int, count);
    for (int i = 0; i < count; i++) {
        close_region(scopes[i], &captured);
        given[i] = captured.count;
    }
    for (int i = 0; i < count; i++)
        for (int later = given[i]; later < captured.count; later++)
            region_add_parameter(scopes[i]->b.program, scopes[i]->b.region,
                                 captured.at[later]->type);
    return captured;
}

Attempt attempt_begin(const Builder *b) {
    return (Attempt){b->region->nodes.count};
}

void attempt_take_back(const Attempt *attempt, Builder *b) {
    b->region->nodes.count = attempt->node_count;
}

bool attempt_retract(Attempt *attempt, Builder *b) {
    if (!b->failed)
        return false;
    ErrorCode code = b->error->code;
    if (code != ERROR_INVALID && code != ERROR_UNSUPPORTED && code != ERROR_PRECONDITION)
        return false;
    attempt->first_error = arena_copy(b->program->arena, b->error, sizeof(Error));
    attempt_take_back(attempt, b);
    b->failed = false;
    return true;
}

int64_t attempt_decide(const Attempt *attempt, Builder *b, Value *choice) {
    if (b->failed)
        return 0;
    const Tensor *known = build_known(b, choice, "a predicate");
    if (!known && b->error->code == ERROR_UNSUPPORTED)
        *b->error = *attempt->first_error;
    return known ? tensor_get_integer(known, 0) : 0;
}
