// What a compiled program will hold, send and take.
#include "common/primitives/primitives.h"
#include "master/compile.h"
#include "master/partition/cost.h"
#include "master/partition/moves.h"
#include "master/partition/solo.h"

#include <math.h>

// As worker/collectives has them.
enum {
    SMALL_MESSAGE_BYTES = 32 << 10, // a transfer that needs no more has a buffer of its own
    SHARED_MESSAGE_BYTES = 8 << 20, // the others share one, and beyond this take turns in it
};

// What a loaded program takes, by its resident memory: its nodes and their terms, each kernel's
// code and arguments, and each transfer's routes. Loading it also leaves gaps in the heap.
enum {
    NODE_BYTES = 1900,
    KERNEL_BYTES = 5 << 10,
    TRANSFER_BYTES = 7 << 10,
    MOST_GAP_BYTES = 640 << 10,
};

typedef struct {
    const Target *target;
    Estimate *by_node;
    double other_bytes; // as in Work
    Estimate total;
    bool *in_cache; // by value id: an earlier kernel of its stage has read the same block
} Estimator;

// Transfers that travel together wait together.
static Estimate collective_estimate(const Node *node, const Target *target) {
    HopCost all = {0};
    for (int i = 0; i < node->operands.count; i++) {
        HopCost cost = hop_cost(operand_type(node, i), node->operands.at[i]->layout,
                                node->results.at[i]->layout, target);
        all = (HopCost){all.bytes + cost.bytes, all.seconds + cost.seconds,
                        MAX(all.latency, cost.latency)};
    }
    return (Estimate){(int64_t)all.bytes, all.seconds + all.latency};
}

static bool is_overwritten(const Node *node, const Value *operand) {
    for (int i = 0; i < node->results.count; i++) {
        Place place = node->results.at[i]->place;
        if (place.space == operand->place.space && place.offset == operand->place.offset)
            return true;
    }
    return false;
}

// For each operand, and then each result.
static double *count_touched(Arena *arena, const Node *node) {
    int operands = node->operands.count;
    double *elements = ARENA_ARRAY(arena, double, operands + node->results.count);
    const Region *inner = node->primitive == &prim_fusion ? node->regions.at[0] : NULL;
    for (int i = 0; !inner && i < operands; i++)
        elements[i] = elements_touched(node, node->operands.at[i]);
    for (int n = 0; inner && n < inner->nodes.count; n++) {
        const Node *part = inner->nodes.at[n];
        for (int i = 0; i < part->operands.count; i++) {
            const Value *x = part->operands.at[i];
            if (!x->node)
                elements[x->index] += elements_touched(part, x);
        }
    }
    for (int i = 0; i < node->results.count; i++) {
        const Value *result = (inner ? inner->results : node->results).at[i];
        elements[operands + i] = result->node ? elements_touched(result->node, result) : INFINITY;
    }
    return elements;
}

static double kernel_seconds(const Estimator *e, const Node *node) {
    int workers = e->target->workers;
    g_autoptr(Arena) arena = arena_create();
    const DimRule *rule = dim_rule_of(arena, node);
    const double *touched = count_touched(arena, node);
    double share = busiest_share(rule, node->split, workers);
    Work work = {.other_bytes = e->other_bytes};
    work_add_arithmetic(&work, node, rule, node->split, workers);
    for (int i = 0; i < node->operands.count; i++) {
        const Value *x = node->operands.at[i];
        double wanted =
            (double)layout_bytes(x->type, operand_layout(node, rule, node->split, i), workers);
        double bytes = bytes_touched(x, x->layout, touched[i], share, workers);
        bool by_blocks =
            is_cut(node->block) && axis_with_label(&rule->operands[i], node->block.label) >= 0;
        if (x->place.space != SPACE_BLOCK && !is_overwritten(node, x) &&
            !(by_blocks && e->in_cache[x->id]))
            work.bytes += MIN(wanted, bytes);
        e->in_cache[x->id] |= by_blocks;
    }
    for (int i = 0; i < node->results.count; i++) {
        const Value *y = node->results.at[i];
        if (y->place.space != SPACE_BLOCK)
            work.bytes +=
                bytes_touched(y, y->layout, touched[node->operands.count + i], share, workers);
    }
    return work_seconds(work, e->target);
}

static void add_region(Estimator *e, const Region *region, double runs, int threads) {
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        PrimitiveClass class = node->primitive->class;
        Estimate own = {0};
        if (class == CLASS_COLLECTIVE)
            own = collective_estimate(node, e->target);
        else if (node->primitive == &prim_stage)
            add_region(e, node->regions.at[0], runs, e->target->threads);
        else if (class != CLASS_VIEW && (class != CLASS_CONTROL || node->primitive == &prim_copy))
            own.seconds = kernel_seconds(e, node) / threads;
        for (int r = 0; class == CLASS_CONTROL && r < node->regions.count; r++)
            add_region(e, node->regions.at[r], runs * region_runs(node), threads);
        own = (Estimate){(int64_t)MIN(runs * (double)own.sent_bytes, MAX_TENSOR_BYTES),
                         runs * own.seconds};
        e->total.sent_bytes = MIN(e->total.sent_bytes + own.sent_bytes, INT64_MAX / 2);
        e->total.seconds += own.seconds;
        if (e->by_node)
            e->by_node[node->id] = own;
    }
}

Estimate estimate_program(const Program *compiled, const Target *target, Estimate *by_node) {
    // Some of what a kernel reads has just been written, and some was last seen a step ago.
    g_autofree bool *in_cache = g_new0(bool, compiled->value_count);
    Estimator e = {target, by_node,
                   (double)footprint_bytes(program_footprint(compiled, target)) / 2,
                   .in_cache = in_cache};
    add_region(&e, compiled->main, 1, 1);
    e.total.seconds += runs_solo(compiled, target) ? 0 : sharing_seconds(target);
    return e.total;
}

// What a worker holds that is not in the memory plan.
typedef struct {
    double own_bytes;       // buckets, and the buffers of small transfers
    double largest_message; // the room that a transfer takes to receive parts, or to pack rows
    double lent_bytes;      // of the shared buffer, since no transfer was last under way
    double most_lent_bytes;
    GHashTable *borrowers; // the collectives whose results nothing has read yet
} Extras;

static double message_bytes(const Value *from, const Value *to, int workers) {
    double bytes = hop_traffic(from->type, from->layout, to->layout, workers).bytes;
    bool reduces = from->layout.kind == LAYOUT_PARTIAL;
    if (reduces && to->layout.kind == LAYOUT_REPLICATED)
        return from->place.space == SPACE_WINDOW ? 0 : bytes / 2;
    int copies = reduces;
    for (int m = 0; m < MESH_AXES; m++)
        copies += (from->layout.over[m].label > 0) + (to->layout.over[m].label > 0);
    return bytes * MIN(copies, 2);
}

static void add_transfer(Extras *extras, const Node *collective, int i, int workers) {
    const Value *from = collective->operands.at[i];
    double bytes = message_bytes(from, collective->results.at[i], workers);
    int64_t held = layout_bytes(from->type, from->layout, workers);
    if (collective->results.count > 1 && from->place.space != SPACE_WINDOW)
        extras->own_bytes += (double)held;
    if (bytes <= SMALL_MESSAGE_BYTES) {
        extras->own_bytes += bytes;
        return;
    }
    extras->largest_message = MAX(extras->largest_message, bytes);
    extras->lent_bytes += bytes;
    extras->most_lent_bytes = MAX(extras->most_lent_bytes, extras->lent_bytes);
    g_hash_table_add(extras->borrowers, (void *)collective);
}

static void add_extras(Extras *extras, const Program *program, const Region *region) {
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        for (int i = 0; extras->lent_bytes > 0 && i < node->operands.count; i++)
            if (g_hash_table_remove(extras->borrowers, node->operands.at[i]->node) &&
                g_hash_table_size(extras->borrowers) == 0)
                extras->lent_bytes = 0;
        for (int i = 0; node->primitive->class == CLASS_COLLECTIVE && i < node->results.count; i++)
            add_transfer(extras, node, i, program->workers);
        for (int r = 0; node->primitive != &prim_fusion && r < node->regions.count; r++)
            add_extras(extras, program, node->regions.at[r]);
    }
}

static int64_t extra_bytes(const Extras *extras) {
    double messages =
        MAX(extras->largest_message, MIN(extras->most_lent_bytes, SHARED_MESSAGE_BYTES));
    return (int64_t)MIN(extras->own_bytes + messages, MAX_TENSOR_BYTES);
}

static int64_t code_bytes(const Region *region) {
    int64_t bytes = (int64_t)NODE_BYTES * region->nodes.count;
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        bytes += node->primitive == &prim_fusion ? KERNEL_BYTES : 0;
        if (node->primitive->class == CLASS_COLLECTIVE)
            bytes += (int64_t)TRANSFER_BYTES * node->results.count;
        for (int r = 0; r < node->regions.count; r++)
            bytes += code_bytes(node->regions.at[r]);
    }
    return bytes;
}

Footprint program_footprint(const Program *compiled, const Target *target) {
    const Region *main = compiled->main;
    g_autoptr(GHashTable) borrowers = g_hash_table_new(NULL, NULL);
    Extras extras = {.borrowers = borrowers};
    add_extras(&extras, compiled, main);
    int64_t code = code_bytes(main);
    Footprint footprint = {.working_bytes = compiled->private_bytes + compiled->window_bytes +
                                            compiled->block_bytes * target->threads +
                                            extra_bytes(&extras),
                           .other_bytes = code + MIN(code * 3 / 4, MOST_GAP_BYTES)};
    for (int i = 0; i < main->parameters.count + main->results.count; i++) {
        int output = i - main->parameters.count;
        const Value *value = output < 0 ? main->parameters.at[i] : main->results.at[output];
        if (output < 0 || program_updated_input(compiled, output) < 0)
            footprint.port_bytes = MIN(
                footprint.port_bytes + layout_bytes(value->type, value->layout, target->workers),
                INT64_MAX / 4);
    }
    return footprint;
}
