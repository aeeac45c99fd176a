// Writes the chosen cuts into the program, with the collectives between them.
#include "master/partition/partition.h"

#include "common/ir/rewrite.h"
#include "master/partition/sites.h"

typedef struct {
    Program *program;
    Sites *sites;
    Value **moved; // by value id: the same value after its collective, or NULL
} Partitioner;

static const Primitive *collective_between(Layout from, Layout to) {
    static const Primitive *const collectives[2][2] = {{&prim_all_gather, &prim_all_to_all},
                                                       {&prim_all_reduce, &prim_reduce_scatter}};
    if (from.kind == LAYOUT_PINNED || to.kind == LAYOUT_PINNED)
        return &prim_send;
    return collectives[from.kind == LAYOUT_PARTIAL][to.kind == LAYOUT_SPLIT];
}

// Each value is moved at most once, as soon as it is made.
static void serve_readers(Partitioner *p, Region *region, Values values) {
    for (int i = 0; i < values.count; i++) {
        Value *x = values.at[i];
        Layout to = layout_for_readers(&p->sites->links[x->id], x->layout);
        if (!layout_equal(to, x->layout))
            p->moved[x->id] =
                append_move(p->program, region, collective_between(x->layout, to), x, to);
    }
}

// x in the wanted layout, or replicated.
static Value *serving(const Partitioner *p, Value *x, Layout wanted) {
    return p->moved[x->id] && !layout_equal(x->layout, wanted) ? p->moved[x->id] : x;
}

static Value *exactly(Partitioner *p, Region *region, Value *x, Layout wanted) {
    x = serving(p, x, wanted);
    if (layout_equal(x->layout, wanted))
        return x;
    return append_move(p->program, region, &prim_copy, x, wanted);
}

static Layout chosen_layout(const Partitioner *p, const Value *value) {
    const Link *link = &p->sites->links[value->id];
    return end_layout(link, &link->source, true);
}

static void partition_region(Partitioner *p, Region *region);

static void partition_control(Partitioner *p, Region *outer, Node *node) {
    bool loops = node->primitive == &prim_while;
    Value **operands = node->operands.at;
    operands[0] = serving(p, operands[0], (Layout){0});
    for (int i = 1; i < node->operands.count; i++) {
        Layout held = chosen_layout(p, node->regions.at[0]->parameters.at[i - 1]);
        bool carried = loops && i <= node->results.count;
        operands[i] =
            carried ? exactly(p, outer, operands[i], held) : serving(p, operands[i], held);
    }
    for (int i = 0; i < node->results.count; i++)
        node->results.at[i]->layout = chosen_layout(p, node->results.at[i]);
    for (int r = 0; r < node->regions.count; r++) {
        Region *region = node->regions.at[r];
        for (int i = 0; i < region->parameters.count; i++)
            region->parameters.at[i]->layout = operands[1 + i]->layout;
        partition_region(p, region);
        for (int i = 0; i < region->results.count; i++) {
            Layout held = i < loops ? (Layout){0} : node->results.at[i - loops]->layout;
            region->results.at[i] = exactly(p, region, region->results.at[i], held);
        }
    }
}

static void partition_node(Partitioner *p, Node *node) {
    const Site *site = p->sites->node_sites[node->id];
    node->split = site->cut;
    for (int i = 0; i < node->operands.count; i++)
        node->operands.at[i] =
            serving(p, node->operands.at[i], operand_layout(node, site->rule, site->cut, i));
    if (node->primitive->class == CLASS_VIEW &&
        node->operands.at[0]->layout.kind == LAYOUT_REPLICATED)
        node->split = (Cut){0};
    for (int i = 0; i < node->results.count; i++)
        node->results.at[i]->layout = result_layout(node, site->rule, node->split, i);
}

static void partition_region(Partitioner *p, Region *region) {
    Nodes nodes = region->nodes;
    region->nodes = (Nodes){0};
    serve_readers(p, region, region->parameters);
    for (int n = 0; n < nodes.count; n++) {
        Node *node = nodes.at[n];
        if (node->regions.count > 0)
            partition_control(p, region, node);
        else
            partition_node(p, node);
        LIST_PUSH(p->program->arena, &region->nodes, node);
        serve_readers(p, region, node->results);
    }
}

bool check_pins(const Region *region, int workers, Error *error) {
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        if (node->origin.pin.worker >= workers) {
            error_set(error, ERROR_INVALID,
                      "its device is /job:rank/task:%d, but the last worker is task %d; "
                      "choose another task, or start more workers",
                      node->origin.pin.worker, workers - 1);
            error_add_origin(error, node->origin);
            return false;
        }
        for (int r = 0; r < node->regions.count; r++)
            if (!check_pins(node->regions.at[r], workers, error))
                return false;
    }
    return true;
}

bool partition(Program *program, const Target *target, Error *error G_GNUC_UNUSED) {
    program->workers = target->workers;
    if (target->workers == 1)
        return true;
    g_autoptr(Arena) arena = arena_create();
    Partitioner p = {program, sites_of(arena, program, target),
                     ARENA_ARRAY(arena, Value *, program->value_count)};
    choose_cuts(p.sites);
    Region *main = program->main;
    for (int i = 0; i < main->parameters.count; i++)
        main->parameters.at[i]->layout = chosen_layout(&p, main->parameters.at[i]);
    partition_region(&p, main);
    for (int i = 0; i < main->results.count; i++) {
        Value **result = &main->results.at[i];
        int input = program_updated_input(program, i);
        if (input >= 0)
            *result = exactly(&p, main, *result, main->parameters.at[input]->layout);
        else if ((*result)->layout.kind == LAYOUT_PARTIAL)
            *result = p.moved[(*result)->id];
    }
    return true;
}
