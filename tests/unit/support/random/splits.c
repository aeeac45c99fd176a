#include "common/ir/dim_rule.h"
#include "tests/unit/support/random/random_program.h"

#include <xxhash.h>

typedef struct {
    Arena *arena;
    GRand *random;
    int workers;
    int columns; // the program's usual mesh
} Drawer;

static bool one_in(const Drawer *d, int count) {
    return g_rand_int_range(d->random, 0, count) == 0;
}

static int draw_columns(const Drawer *d) {
    for (int tries = 0; d->workers > 3 && tries < 8; tries++) {
        int columns = g_rand_int_range(d->random, 2, d->workers);
        if (d->workers % columns == 0)
            return columns;
    }
    return 0;
}

static Cut draw_cut(const Drawer *d, const DimRule *rule) {
    for (int tries = 0; rule->extents.rank > 0 && tries < 3; tries++) {
        int label = g_rand_int_range(d->random, 0, rule->extents.rank);
        if (label_is_divisible(rule, label))
            return (Cut){label, one_in(d, 4) ? g_rand_int_range(d->random, 2, 18) : 1};
    }
    return (Cut){0};
}

static Split draw_split(const Drawer *d, const DimRule *rule) {
    if (one_in(d, 20))
        return split_pinned(g_rand_int_range(d->random, 0, d->workers));
    int columns = one_in(d, 4) ? 0 : one_in(d, 6) ? draw_columns(d) : d->columns;
    Cut over_rows = one_in(d, 6) ? (Cut){0} : draw_cut(d, rule);
    Cut over_columns = one_in(d, 6) ? (Cut){0} : draw_cut(d, rule);
    return split_on_mesh(columns, over_rows, over_columns);
}

static void draw_layouts(const Drawer *d, Values values) {
    for (int i = 0; i < values.count; i++)
        values.at[i]->layout =
            layout_for_split(draw_split(d, &(DimRule){.extents = values.at[i]->type.shape}));
}

// The split under which an operand stays where it is, or nearly so.
static bool follow(const Node *node, const DimRule *rule, int operand, Split *split) {
    const Value *x = node->operands.at[operand];
    AxisLabels labels = rule->operands[operand];
    Dims shape = x->type.shape;
    for (int i = 0; i < rule->reaches.count; i++) {
        Reach reach = rule->reaches.at[i];
        if (reach.operand == operand) {
            labels.at[reach.axis] = (int8_t)reach.label;
            shape.at[reach.axis] = rule->extents.at[reach.label];
        }
    }
    return x->layout.kind == LAYOUT_SPLIT && split_giving(rule, &labels, shape, x->layout, split);
}

static void draw_node(const Drawer *d, Node *node) {
    const DimRule *rule = dim_rule_of(d->arena, node);
    bool follows = false;
    for (int i = 0; !follows && i < node->operands.count; i++)
        follows = !one_in(d, 5) && follow(node, rule, i, &node->split);
    if (!follows)
        node->split = node->primitive->relate ? draw_split(d, rule) : (Split){0};
    for (int i = 0; i < node->results.count; i++)
        node->results.at[i]->layout = result_layout(node, rule, node->split, i);
}

static void draw_region(const Drawer *d, const Region *region) {
    draw_layouts(d, region->parameters);
    for (int n = 0; n < region->nodes.count; n++) {
        Node *node = region->nodes.at[n];
        if (node->regions.count == 0)
            draw_node(d, node);
        else
            draw_layouts(d, node->results);
        for (int r = 0; r < node->regions.count; r++)
            draw_region(d, node->regions.at[r]);
    }
}

void split_at_random(Program *program) {
    g_autoptr(Arena) arena = arena_create();
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)program->value_count);
    Drawer d = {arena, random, program->workers};
    d.columns = draw_columns(&d);
    draw_region(&d, program->main);
}

// From 1 to 3, so that most merges gain.
double price_at_random(double seconds) {
    return 1 + 2 * (double)XXH3_64bits(&seconds, sizeof seconds) / (double)UINT64_MAX;
}
