#include "common/ir/evaluate.h"

#include "common/ir/dim_rule.h"
#include "common/primitives/primitives.h"

// value_constant leaves larger jobs to the workers.
static const double QUICK_WORK = 1 << 22;

static bool is_complex(const Value *value) {
    return dtype_is(value->type.dtype, KIND_COMPLEX);
}

static bool can_evaluate(const Node *node) {
    PrimitiveClass class = node->primitive->class;
    bool computes = class == CLASS_ACCUMULATE || class == CLASS_ROUTINE ||
                    (class == CLASS_ELEMENTWISE && node->primitive != &prim_select &&
                     node->primitive != &prim_check && node->primitive != &prim_make_complex &&
                     node->primitive != &prim_real && node->primitive != &prim_imag);
    return !computes || !(is_complex(node->operands.at[0]) || is_complex(node_result(node)));
}

bool evaluate_node(Arena *arena, const Node *node, const Tensor *const *operands,
                   const Tensor **results, Error *error) {
    if (node->primitive == &prim_constant) {
        results[0] = node->attributes->tensor;
        return true;
    }
    if (!can_evaluate(node))
        return FAIL(error, ERROR_UNSUPPORTED, "%s has no plain evaluation for complex numbers",
                    node->primitive->name);
    Tensor **fresh = ARENA_ARRAY(arena, Tensor *, node->results.count);
    for (int i = 0; i < node->results.count; i++) {
        results[i] = fresh[i] = tensor_create(arena, node->results.at[i]->type, error);
        if (!fresh[i])
            return false;
    }
    bool flushed = flush_subnormals(true);
    bool ok = node->primitive->evaluate(node, operands, fresh, error);
    flush_subnormals(flushed);
    if (!ok && node->regions.count == 0)
        error_add_origin(error, node->origin);
    return ok;
}

bool evaluate_region(Arena *arena, const Region *region, const Tensor *const *arguments,
                     const Tensor **results, Error *error) {
    g_autoptr(GHashTable) contents = g_hash_table_new(NULL, NULL);
    for (int i = 0; i < region->parameters.count; i++)
        g_hash_table_insert(contents, region->parameters.at[i], (void *)arguments[i]);
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        const Tensor **operands = ARENA_ARRAY(arena, const Tensor *, node->operands.count);
        const Tensor **made = ARENA_ARRAY(arena, const Tensor *, node->results.count);
        for (int i = 0; i < node->operands.count; i++)
            operands[i] = g_hash_table_lookup(contents, node->operands.at[i]);
        if (!evaluate_node(arena, node, operands, made, error))
            return false;
        for (int i = 0; i < node->results.count; i++)
            g_hash_table_insert(contents, node->results.at[i], (void *)made[i]);
    }
    for (int i = 0; i < region->results.count; i++)
        results[i] = g_hash_table_lookup(contents, region->results.at[i]);
    return true;
}

static bool is_quick(const Node *node) {
    if (node->primitive == &prim_constant)
        return true;
    if (node->regions.count > 0)
        return false;
    g_autoptr(Arena) scratch = arena_create();
    return node_work(node, dim_rule_of(scratch, node)) <= QUICK_WORK;
}

static bool make_known(Program *program, const Node *node) {
    const Tensor **operands = ARENA_ARRAY(program->arena, const Tensor *, node->operands.count);
    const Tensor **results = ARENA_ARRAY(program->arena, const Tensor *, node->results.count);
    for (int i = 0; i < node->operands.count; i++)
        operands[i] = node->operands.at[i]->known;
    Error ignored;
    if (!is_quick(node) || !evaluate_node(program->arena, node, operands, results, &ignored))
        return false;
    for (int i = 0; i < node->results.count; i++)
        node->results.at[i]->known = results[i];
    return true;
}

static Value *first_unknown_operand(const Node *node) {
    for (int i = 0; i < node->operands.count; i++)
        if (!node->operands.at[i]->known)
            return node->operands.at[i];
    return NULL;
}

const Tensor *value_constant(Program *program, Value *value) {
    // Each entry waits for the next, so a failure holds for all of them.
    g_autoptr(GPtrArray) path = g_ptr_array_new();
    g_ptr_array_add(path, value);
    while (path->len > 0 && !value->known) {
        Value *last = path->pdata[path->len - 1];
        Value *needed = last->node ? first_unknown_operand(last->node) : NULL;
        if (last->node && !last->varies && needed) {
            g_ptr_array_add(path, needed);
        } else if (last->node && !last->varies && make_known(program, last->node)) {
            g_ptr_array_set_size(path, (int)path->len - 1);
        } else {
            for (guint i = 0; i < path->len; i++)
                ((Value *)path->pdata[i])->varies = true;
            return NULL;
        }
    }
    return value->known;
}
