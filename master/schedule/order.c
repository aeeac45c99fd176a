#include "common/primitives/primitives.h"
#include "master/schedule/grouping.h"
#include "master/schedule/overlap.h"
#include "master/schedule/schedule.h"
#include "master/schedule/updates.h"

enum {
    SMALL_BYTES = 16 * 1024
};

// Of the memory limit. Beyond it, holding less is worth gathering a weight twice.
static const double TIGHT_SHARE = 0.75;

typedef struct {
    Program *program;
    Arena *arena;
    int *readers;         // by value id, while a peak is measured
    int64_t *inner_peaks; // by node id: what its regions need
    int64_t *needs;       // by node id: the most that is held while it is computed from scratch
    bool *marks;          // by node id
    bool *feeds_update;   // by node id: with no heavy node between
    bool is_tight;
} Orderer;

static int64_t held_bytes(const Orderer *o, const Value *value) {
    if (!value->node || value->node->primitive->class == CLASS_VIEW)
        return 0;
    return layout_bytes(value->type, value->layout, o->program->workers);
}

static int64_t result_bytes(const Orderer *o, const Node *node) {
    int64_t bytes = 0;
    for (int i = 0; i < node->results.count; i++)
        bytes += held_bytes(o, node->results.at[i]);
    return bytes;
}

static int64_t peak_bytes(Orderer *o, const Region *region) {
    for (int n = 0; n < region->nodes.count; n++)
        for (int i = 0; i < region->nodes.at[n]->operands.count; i++)
            o->readers[region->nodes.at[n]->operands.at[i]->id]++;
    int64_t held = 0;
    int64_t peak = 0;
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        held += result_bytes(o, node);
        peak = MAX(peak, held + o->inner_peaks[node->id]);
        for (int i = 0; i < node->operands.count; i++)
            if (--o->readers[node->operands.at[i]->id] == 0)
                held -= held_bytes(o, node->operands.at[i]);
    }
    return peak;
}

// The room that a node's own computation frees again. Whatever frees most should run first.
static int64_t slack(const Orderer *o, const Node *node) {
    return o->needs[node->id] - result_bytes(o, node);
}

static gint compare_slack(gconstpointer a, gconstpointer b, gpointer orderer) {
    int64_t first = slack(orderer, *(const Node *const *)a);
    int64_t second = slack(orderer, *(const Node *const *)b);
    return (first < second) - (first > second);
}

static Nodes makers_by_slack(Orderer *o, Values values) {
    Nodes makers = {0};
    for (int i = 0; i < values.count; i++)
        if (values.at[i]->node)
            LIST_PUSH(o->arena, &makers, values.at[i]->node);
    if (makers.count > 1)
        g_qsort_with_data(makers.at, makers.count, sizeof(Node *), compare_slack, o);
    return makers;
}

// Sethi and Ullman's order: depth first from the results, the neediest operand first.
static Nodes frugal_order(Orderer *o, const Region *region) {
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        Nodes makers = makers_by_slack(o, node->operands);
        int64_t held = 0;
        int64_t need = 0;
        for (int i = 0; i < makers.count; i++) {
            need = MAX(need, held + o->needs[makers.at[i]->id]);
            held += result_bytes(o, makers.at[i]);
        }
        o->needs[node->id] = MAX(need, held + result_bytes(o, node) + o->inner_peaks[node->id]);
    }
    // NULL on the stack means that the node below it has all of its operands.
    Nodes order = {0};
    Nodes stack = {0};
    for (Nodes next = makers_by_slack(o, region->results); next.count + stack.count > 0;) {
        for (; next.count > 0; next.count--)
            LIST_PUSH(o->arena, &stack, next.at[next.count - 1]);
        Node *node = stack.at[--stack.count];
        if (!node) {
            node = stack.at[--stack.count];
            LIST_PUSH(o->arena, &order, node);
        } else if (!o->marks[node->id]) {
            o->marks[node->id] = true;
            stack.count++;
            LIST_PUSH(o->arena, &stack, NULL);
            next = makers_by_slack(o, node->operands);
        }
    }
    for (int n = 0; n < region->nodes.count; n++) {
        o->marks[region->nodes.at[n]->id] = false;
        LIST_PUSH(o->arena, &order, region->nodes.at[n]);
    }
    return order;
}

static void lower_peak(Orderer *o, Region *region) {
    Nodes given = region->nodes;
    int64_t given_peak = peak_bytes(o, region);
    place_in_order(o->program, region, frugal_order(o, region));
    if (peak_bytes(o, region) >= given_peak)
        region->nodes = given;
}

static bool is_reduction(const Node *node) {
    return node->primitive == &prim_all_reduce || node->primitive == &prim_reduce_scatter;
}

// Whether the node waits for a reduction, and delaying it keeps nothing else that is large alive.
static bool can_wait(const Orderer *o, const Node *node) {
    bool waits = false;
    for (int i = 0; i < node->operands.count; i++) {
        const Value *x = node->operands.at[i];
        bool is_late = x->node && (is_reduction(x->node) || o->marks[x->node->id]);
        if (!is_late && held_bytes(o, x) > SMALL_BYTES)
            return false;
        waits |= is_late;
    }
    return waits;
}

// Marks the optimiser's light work between the gradients' reductions and the marked updates.
static void mark_optimiser(Orderer *o, const Region *region) {
    for (int n = region->nodes.count - 1; n >= 0; n--) {
        const Node *node = region->nodes.at[n];
        bool *feeds = &o->feeds_update[node->id];
        *feeds = o->marks[node->id] || (*feeds && !is_heavy(node));
        for (int i = 0; *feeds && i < node->operands.count; i++)
            if (node->operands.at[i]->node)
                o->feeds_update[node->operands.at[i]->node->id] = true;
    }
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        o->marks[node->id] |= o->feeds_update[node->id] && can_wait(o, node);
    }
}

// An update can be made in place only after the old value's last reader, and the last check.
// Waiting also gives the collectives that it needs time to finish.
static void put_updates_last(Orderer *o, Region *region) {
    bool is_main = region == o->program->main;
    for (int i = 0; i < region->results.count; i++) {
        const Value *result = region->results.at[i];
        while (result->node && result->node->primitive->class == CLASS_VIEW) {
            o->marks[result->node->id] = true;
            result = result->node->operands.at[0];
        }
        if (result->node && (!is_main || o->program->outputs.at[i].kind == PORT_VARIABLE))
            o->marks[result->node->id] = true;
    }
    mark_optimiser(o, region);
    Nodes wanted = {0};
    for (int late = 0; late < 2; late++) {
        for (int n = 0; n < region->nodes.count; n++) {
            Node *node = region->nodes.at[n];
            if ((o->marks[node->id] || node->primitive == &prim_copy) == late)
                LIST_PUSH(o->arena, &wanted, node);
        }
    }
    place_in_order(o->program, region, wanted);
}

static void order_region(Region *region, void *context) {
    Orderer *o = context;
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        for (int r = 0; node->primitive->class == CLASS_CONTROL && r < node->regions.count; r++) {
            int64_t peak = peak_bytes(o, node->regions.at[r]);
            o->inner_peaks[node->id] = MAX(o->inner_peaks[node->id], peak);
        }
    }
    lower_peak(o, region);
    put_updates_last(o, region);
}

static bool is_tight(Orderer *o, const Target *target) {
    const Region *main = o->program->main;
    int64_t bytes = peak_bytes(o, main);
    for (int i = 0; i < main->parameters.count; i++)
        bytes += layout_bytes(main->parameters.at[i]->type, main->parameters.at[i]->layout,
                              target->workers);
    return target->memory_limit > 0 && (double)bytes > TIGHT_SHARE * (double)target->memory_limit;
}

static void overlap_region(Region *region, void *context) {
    const Orderer *o = context;
    place_gathers(o->program, region, o->is_tight);
    fill_buckets(o->program, region);
    limit_scatters(o->program, region);
}

bool order_nodes(Program *program, const Target *target, Error *error G_GNUC_UNUSED) {
    g_autoptr(Arena) arena = arena_create();
    Orderer o = {program,
                 arena,
                 ARENA_ARRAY(arena, int, program->value_count),
                 ARENA_ARRAY(arena, int64_t, program->node_count),
                 ARENA_ARRAY(arena, int64_t, program->node_count),
                 ARENA_ARRAY(arena, bool, program->node_count),
                 ARENA_ARRAY(arena, bool, program->node_count)};
    for_each_region(program->main, order_region, &o);
    advance_updates(program);
    if (target->workers == 1)
        return true;
    o.is_tight = is_tight(&o, target);
    for_each_region(program->main, overlap_region, &o);
    return true;
}
