#include "master/optimise/rewriter.h"

#include "master/optimise/prune.h"
#include "master/optimise/regions.h"

enum {
    // These two keep the time linear. A round is needed only for what crosses a region's border.
    MAX_ROUNDS = 16,
    MAX_REWRITES_PER_NODE = 1024,

    // Folded tensors live as long as the program, so their total is bounded.
    FOLDABLE_BYTES = 64 << 20,
    FOLDABLE_COPIES_OF_CONSTANTS = 4,
};

typedef struct {
    Rewriter rewriter;
    RuleSet rules;
    Builder builder;
    Region built;    // by the rule that is being tried
    Nodes pending;   // a stack of the nodes that the rules have yet to see
    Nodes abandoned; // a stack of the nodes whose operands have yet to lose a use
    bool changed;
} Driver;

static int *use_count(Rewriter *r, const Value *value) {
    if ((guint)value->id >= r->uses->len)
        g_array_set_size(r->uses, (guint)value->id + 1);
    return &g_array_index(r->uses, int, value->id);
}

int uses_of(Rewriter *r, const Value *value) {
    return *use_count(r, value);
}

static bool any_is_complex(Values values) {
    for (int i = 0; i < values.count; i++)
        if (dtype_is(values.at[i]->type.dtype, KIND_COMPLEX))
            return true;
    return false;
}

static bool try_rules(Driver *driver, Node *node) {
    if ((any_is_complex(node->operands) || any_is_complex(node->results)) != driver->rules.complex)
        return false;
    driver->rewriter.b->origin = node->origin;
    for (const Rule *const *table = driver->rules.tables; *table; table++) {
        for (const Rule *rule = *table; rule->apply; rule++) {
            if (rule->primitive && rule->primitive != node->primitive)
                continue;
            driver->built.nodes.count = 0;
            if (rule->apply(&driver->rewriter, node))
                return true;
        }
    }
    return false;
}

static void abandon(Driver *driver, Node *node) {
    Rewriter *r = &driver->rewriter;
    LIST_PUSH(r->scratch, &driver->abandoned, node);
    while (driver->abandoned.count > 0) {
        Values operands = driver->abandoned.at[--driver->abandoned.count]->operands;
        for (int i = 0; i < operands.count; i++) {
            Node *producer = operands.at[i]->node;
            if (--*use_count(r, operands.at[i]) == 0 && producer && is_plain(producer))
                LIST_PUSH(r->scratch, &driver->abandoned, producer);
        }
    }
}

// After a rule has replaced `node` by what it built.
static void accept_rewrite(Driver *driver, Node *node) {
    Rewriter *r = &driver->rewriter;
    for (int i = driver->built.nodes.count - 1; i >= 0; i--) {
        Node *built = driver->built.nodes.at[i];
        values_resolve(&built->operands);
        for (int j = 0; j < built->operands.count; j++)
            ++*use_count(r, built->operands.at[j]);
        LIST_PUSH(r->scratch, &driver->pending, built);
    }
    for (int i = 0; i < node->results.count; i++) {
        const Value *old = node->results.at[i];
        int moved = uses_of(r, old);
        if (old->replacement)
            *use_count(r, old->replacement) += moved;
    }
    abandon(driver, node);
    driver->changed = true;
}

static bool rewrite_node(Builder *outer, Node *original, void *context) {
    Driver *driver = context;
    if (!try_rules(driver, original))
        return false;
    accept_rewrite(driver, original);
    int rewrites = 1;
    while (driver->pending.count > 0) {
        Node *node = driver->pending.at[--driver->pending.count];
        values_resolve(&node->operands);
        if (!driver->builder.failed && rewrites < MAX_REWRITES_PER_NODE &&
            try_rules(driver, node)) {
            accept_rewrite(driver, node);
            rewrites++;
        } else {
            LIST_PUSH(outer->program->arena, &outer->region->nodes, node);
        }
    }
    for (int i = 0; i < original->results.count; i++)
        if (original->results.at[i]->replacement)
            values_resolve(&(Values){&original->results.at[i]->replacement, 1});
    outer->failed = driver->builder.failed;
    return true;
}

static int64_t constant_bytes(const Region *region) {
    int64_t bytes = 0;
    for (int i = 0; i < region->nodes.count; i++) {
        const Node *node = region->nodes.at[i];
        if (node->primitive == &prim_constant)
            bytes += type_bytes(node_result(node)->type);
        for (int j = 0; j < node->regions.count; j++)
            bytes += constant_bytes(node->regions.at[j]);
    }
    return bytes;
}

static bool run_round(Program *program, Driver *driver, Error *error) {
    g_autoptr(Arena) scratch = arena_create();
    g_autoptr(GArray) uses = g_array_new(false, true, sizeof(int));
    g_autoptr(GHashTable) part_offsets = g_hash_table_new(NULL, NULL);
    g_array_append_vals(uses, count_uses(scratch, program), (guint)program->value_count);
    *driver = (Driver){
        .rewriter = {&driver->builder, scratch, uses, part_offsets,
                     driver->rewriter.foldable_bytes},
        .rules = driver->rules,
        .builder = builder_for(program, &driver->built, error),
    };
    return rewrite_region(program, program->main, rewrite_node, driver, error);
}

bool apply_rules(Program *program, RuleSet rules, Error *error) {
    remove_dead_code(program);
    Driver driver = {.rules = rules};
    driver.rewriter.foldable_bytes =
        FOLDABLE_BYTES + FOLDABLE_COPIES_OF_CONSTANTS * constant_bytes(program->main);
    for (int round = 0; round < MAX_ROUNDS; round++) {
        if (!run_round(program, &driver, error))
            return false;
        if (!driver.changed)
            break;
        remove_dead_code(program);
    }
    return true;
}
