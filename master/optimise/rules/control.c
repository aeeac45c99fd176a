#include "master/optimise/constants.h"
#include "master/optimise/regions.h"
#include "master/optimise/rules/rules.h"

static bool case_with_known_branch(Rewriter *r, Node *node) {
    Scalar selector = {0};
    int count = node->regions.count;
    if (!splat_element(node->operands.at[0], &selector) && count > 1)
        return false;
    bool exists = selector.integer >= 0 && selector.integer < count;
    const Region *branch = node->regions.at[exists ? selector.integer : count - 1];
    for (int i = 0; i < branch->parameters.count; i++)
        branch->parameters.at[i]->replacement = node->operands.at[i + 1];
    for (int i = 0; i < branch->nodes.count; i++)
        LIST_PUSH(r->b->program->arena, &r->b->region->nodes, branch->nodes.at[i]);
    for (int i = 0; i < node->results.count; i++)
        node->results.at[i]->replacement = branch->results.at[i];
    return true;
}

static bool loop_that_never_runs(Rewriter *r, Node *node) {
    (void)r;
    Scalar go;
    if (!splat_element(node->operands.at[0], &go) || go.bits)
        return false;
    for (int i = 0; i < node->results.count; i++)
        node->results.at[i]->replacement = node->operands.at[i + 1];
    return true;
}

const Rule decided_control_rules[] = {
    {&prim_case, case_with_known_branch},
    {&prim_while, loop_that_never_runs},
    {0},
};

// The argument that every region hands back as result `index`, or NULL.
static Value *passed_through(const Node *node, int index) {
    Value *argument = node->primitive == &prim_while ? node->operands.at[index + 1] : NULL;
    for (int i = 0; i < node->regions.count; i++) {
        const Value *result = node->regions.at[i]->results.at[first_region_result(node) + index];
        bool varies = result->index < first_fixed_parameter(node) && result->index != index;
        if (result->node || varies ||
            (argument && argument != node->operands.at[result->index + 1]))
            return NULL;
        argument = node->operands.at[result->index + 1];
    }
    return argument;
}

// Puts the parameters of the carried values that have been replaced after all the others.
static Values fix_replaced_carried_values(Program *program, const Node *loop) {
    Region *body = loop->regions.at[0];
    Values parameters = body->parameters;
    Values operands = values_copy(program, VALUES(loop->operands.at[0]));
    body->parameters = NO_VALUES;
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < parameters.count; i++) {
            bool moves = i < loop->results.count && loop->results.at[i]->replacement;
            if (moves != (pass == 1))
                continue;
            values_adopt(program, &body->parameters, parameters.at[i]);
            LIST_PUSH(program->arena, &operands, loop->operands.at[i + 1]);
        }
    }
    return operands;
}

static bool results_that_are_arguments(Rewriter *r, Node *node) {
    bool any = false;
    for (int i = 0; i < node->results.count; i++) {
        node->results.at[i]->replacement = passed_through(node, i);
        any |= node->results.at[i]->replacement != NULL;
    }
    if (!any)
        return false;
    int first = first_region_result(node);
    for (int i = 0; i < node->regions.count; i++) {
        Values *results = &node->regions.at[i]->results;
        results->count = first;
        for (int j = 0; j < node->results.count; j++)
            if (!node->results.at[j]->replacement)
                results->at[results->count++] = results->at[first + j];
    }
    Values operands = node->primitive == &prim_while
                          ? fix_replaced_carried_values(r->b->program, node)
                          : node->operands;
    const Node *built = build_again(r->b, node, operands);
    for (int i = 0, next = 0; built && i < node->results.count; i++)
        if (!node->results.at[i]->replacement)
            node->results.at[i]->replacement = built->results.at[next++];
    return true;
}

// Inside a region such a value can be folded, or be part of a kernel's code.
static bool is_sinkable(Value *value) {
    const Value *source = broadcast_source(value);
    return made_by(source, &prim_iota) ||
           (stored_tensor(source) && type_bytes(source->type) <= SMALL_CONSTANT_BYTES);
}

static Value *build_sunk(Builder *b, const Value *value) {
    const Node *node = value->node;
    Values operands = NO_VALUES;
    if (node->operands.count > 0)
        operands = values_copy(b->program, VALUES(build_sunk(b, node->operands.at[0])));
    b->origin = node->origin;
    return build(b, node->primitive, node->attributes, operands);
}

static bool sinks(const Node *node, int parameter) {
    return parameter >= first_fixed_parameter(node) &&
           is_sinkable(node->operands.at[parameter + 1]);
}

static bool sink_constants(Rewriter *r, Node *node) {
    Program *program = r->b->program;
    Values operands = {0};
    for (int i = 0; i < node->operands.count; i++)
        if (i == 0 || !sinks(node, i - 1))
            LIST_PUSH(r->scratch, &operands, node->operands.at[i]);
    if (operands.count == node->operands.count)
        return false;
    for (int i = 0; i < node->regions.count; i++) {
        Region *region = node->regions.at[i];
        Builder prefix = builder_for(program, region_create(program), r->b->error);
        Values parameters = region->parameters;
        region->parameters = NO_VALUES;
        for (int j = 0; j < parameters.count; j++) {
            if (sinks(node, j))
                parameters.at[j]->replacement = build_sunk(&prefix, node->operands.at[j + 1]);
            else
                values_adopt(program, &region->parameters, parameters.at[j]);
        }
        region_patch(program, region, prefix.region);
    }
    return rebuild_with(r->b, node, operands);
}

// A value that is the same in every iteration.
typedef struct {
    Value *outside; // its copy before the loop
    int64_t stored; // the elements in memory that it is made from
} Invariant;

// Copies a node to before the loop if it is invariant, and returns whether the loop should use the
// copy. What is cheap and would only take more memory stays. So does a check, which must not fail
// in a loop that never runs.
static bool hoist_node(Rewriter *r, GHashTable *invariants, const Node *node) {
    if (!is_plain(node) || node->primitive == &prim_check)
        return false;
    int64_t count = element_count(node_result(node));
    Invariant invariant = {.stored = node->primitive == &prim_constant ? count : 1};
    Values operands = {0};
    for (int i = 0; i < node->operands.count; i++) {
        const Invariant *operand = g_hash_table_lookup(invariants, node->operands.at[i]);
        if (!operand)
            return false;
        LIST_PUSH(r->scratch, &operands, operand->outside);
        invariant.stored += operand->stored;
    }
    PrimitiveClass class = node->primitive->class;
    bool is_hoisted =
        operands.count > 0 && node->primitive != &prim_broadcast &&
        (count <= invariant.stored || class == CLASS_ACCUMULATE || class == CLASS_ROUTINE);
    invariant.stored = MIN(count, is_hoisted ? count : invariant.stored);
    r->b->origin = node->origin;
    invariant.outside = build(r->b, node->primitive, node->attributes, operands);
    g_hash_table_insert(invariants, node_result(node),
                        arena_copy(r->scratch, &invariant, sizeof invariant));
    return is_hoisted;
}

static bool hoist_invariant_work(Rewriter *r, Node *loop) {
    Program *program = r->b->program;
    Region *body = loop->regions.at[0];
    g_autoptr(GHashTable) invariants = g_hash_table_new(NULL, NULL);
    for (int i = first_fixed_parameter(loop); i < body->parameters.count; i++) {
        Invariant fixed = {loop->operands.at[i + 1], element_count(body->parameters.at[i])};
        g_hash_table_insert(invariants, body->parameters.at[i],
                            arena_copy(r->scratch, &fixed, sizeof fixed));
    }
    Values operands = values_copy(program, loop->operands);
    int kept = 0;
    for (int i = 0; i < body->nodes.count; i++) {
        Node *node = body->nodes.at[i];
        if (!hoist_node(r, invariants, node)) {
            body->nodes.at[kept++] = node;
            continue;
        }
        const Invariant *hoisted = g_hash_table_lookup(invariants, node_result(node));
        int parameter = pass_into_regions(program, loop, &operands, hoisted->outside);
        node_result(node)->replacement = body->parameters.at[parameter];
    }
    if (kept == body->nodes.count)
        return false;
    body->nodes.count = kept;
    region_patch(program, body, NULL);
    return rebuild_with(r->b, loop, operands);
}

const Rule region_rules[] = {
    {&prim_while, results_that_are_arguments},
    {&prim_case, results_that_are_arguments},
    {&prim_while, sink_constants},
    {&prim_case, sink_constants},
    {&prim_while, hoist_invariant_work},
    {0},
};
