#include "master/partition/cost.h"

#include "common/base/numbers.h"
#include "common/primitives/primitives.h"
#include "master/partition/moves.h"

#include <math.h>

static const double PRODUCTS_PER_SECOND = 6e10;
static const double INSTRUCTIONS_PER_SECOND = 4e10;

// The rest of a processor, by how fast it multiplies.
static const double INSTRUCTIONS_PER_FLOP = 0.45;
static const double CACHE_BYTES_PER_FLOP = 0.42;
static const double PRIVATE_CACHE_BYTES = 600e3;
static const double CACHED_BYTES = 12e6;
static const double UNCACHED_BYTES = 48e6;

enum {
    MOST_WASTE = 3, // beyond which a kernel finds another loop for its vectors
    COMBINING_INSTRUCTIONS = 4 * VECTOR_LANES,
};

// Of a latency, what each further message adds when a worker has many to send at once.
static const double MESSAGE_SHARE = 0.125;

// Capacities leave room for what else is in each cache.
static const struct {
    double bytes;
    double bytes_per_second;
} memory_levels[] = {
    {32e3, 4e11}, {600e3, 1.2e11}, {8e6, 4e10}, {24e6, 2.5e10}, {INFINITY, 1.5e10}};

Rates target_rates(const Target *target) {
    return rates_or(target->rates, typical_cpu_rates);
}

int target_workers_per_host(const Target *target) {
    if (target->workers_per_host > 0)
        return target->workers_per_host;
    return target->window_bytes > 0 ? target->workers : 1;
}

double busiest_share(const DimRule *rule, Split split, int workers) {
    Dims longest = split_longest(split, rule->extents, workers);
    double share = 1;
    for (const Cut *cut = split.over; cut < split.over + MESH_AXES; cut++)
        if (is_cut(*cut) && !(rule->addressed >> cut->label & 1))
            share *= (double)longest.at[cut->label] / (double)rule->extents.at[cut->label];
    return share;
}

bool is_product(const Node *node) {
    return node->primitive->decompose || node_contains(node, &prim_sum_products);
}

bool takes_no_time(const Node *node) {
    return node->primitive->class == CLASS_VIEW || node->primitive == &prim_keep ||
           node->primitive == &prim_unset || node->primitive == &prim_copy;
}

double region_runs(const Node *node) {
    if (node->primitive != &prim_while)
        return 1.0 / node->regions.count;
    return node->attributes->count > 0 ? (double)node->attributes->count : LOOP_WEIGHT;
}

double arithmetic_seconds(const Node *node, const DimRule *rule) {
    return node_work(node, rule) /
           (is_product(node) ? PRODUCTS_PER_SECOND : INSTRUCTIONS_PER_SECOND);
}

double byte_seconds(double working_set_bytes) {
    size_t level = 0;
    while (working_set_bytes > memory_levels[level].bytes)
        level++;
    return 1 / memory_levels[level].bytes_per_second;
}

double elements_touched(const Node *node, const Value *value) {
    int64_t elements = dims_product(value->type.shape);
    if (node->primitive->class == CLASS_MOVEMENT)
        elements = MIN(elements, dims_product(node_result(node)->type.shape));
    if (node->primitive == &prim_scatter)
        elements = MIN(elements, dims_product(operand_type(node, 0).shape));
    return (double)elements;
}

double bytes_touched(const Value *value, Layout layout, double elements, double share,
                     int workers) {
    double held = (double)layout_bytes(value->type, layout, workers);
    if (elements >= (double)dims_product(value->type.shape))
        return held;
    return MIN(held, elements * share * dtype_bytes(value->type.dtype));
}

static bool accumulates(const Node *node) {
    return node->primitive->class == CLASS_ACCUMULATE ||
           (node->primitive == &prim_fusion && node->attributes->axes.rank > 0);
}

// Where something accumulates, rows stay apart. A short one fills only part of its last vector, and
// if it is reduced, the lanes must then be combined.
void work_add_arithmetic(Work *work, const Node *node, const DimRule *rule, Split split,
                         int workers) {
    double share = busiest_share(rule, split, workers);
    double own = node_work(node, rule) * share;
    int last = rule->extents.rank - 1;
    int64_t row = last > 0 && accumulates(node) ? rule->extents.at[last] : 1;
    if (row > 1) {
        own *= MIN((double)round_up(row, VECTOR_LANES) / (double)row, MOST_WASTE);
        if (row >= VECTOR_LANES / 4 && dims_find(node->attributes->axes, last) >= 0 &&
            !is_product(node))
            own +=
                COMBINING_INSTRUCTIONS * (double)dims_product(rule->extents) * share / (double)row;
    }
    // Workers that share a row divide its sweep, but each makes a whole list.
    if (node->primitive->class == CLASS_ROUTINE && rule->combiners[0] == COMBINE_TOP_K &&
        split_mesh_axis(split, last - 2) >= 0)
        own = MAX(own, node_work(node, rule) - (double)dims_product(operand_type(node, 0).shape));
    if (node->primitive->class == CLASS_ROUTINE && !is_product(node))
        work->later_instructions += own;
    else
        *(is_product(node) ? &work->products : &work->instructions) += own;
}

// Between the last cache and memory it changes gradually, as ever less of a working set stays.
static double streaming_seconds(double working_set_bytes, Rates rates) {
    double memory = 1 / rates.at[RATE_MEMORY];
    double cached = MIN(memory, 1 / (CACHE_BYTES_PER_FLOP * rates.at[RATE_FLOPS]));
    if (working_set_bytes <= PRIVATE_CACHE_BYTES)
        return cached / 2;
    double missed = log(working_set_bytes / CACHED_BYTES) / log(UNCACHED_BYTES / CACHED_BYTES);
    return cached + (memory - cached) * CLAMP(missed, 0, 1);
}

// A sweep computes while it waits for memory. A product fetches its factors and then multiplies,
// the more so the more it does with each byte. More bytes must never take less time, or the search
// would seek them out.
double work_seconds(Work work, const Target *target) {
    Rates rates = target_rates(target);
    double arithmetic =
        (2 * work.products + work.instructions / INSTRUCTIONS_PER_FLOP) / rates.at[RATE_FLOPS];
    double each = streaming_seconds(MAX(work.bytes, work.other_bytes), rates);
    double awaited = work.bytes * work.products / MAX(work.products + work.bytes, 1);
    return MAX(arithmetic + awaited * each, work.bytes * each) +
           work.later_instructions / INSTRUCTIONS_PER_FLOP / rates.at[RATE_FLOPS];
}

// The workers of a team that share one's host, itself included.
static int team_at_home(Traffic traffic, int columns, const Target *target) {
    int per_host = target_workers_per_host(target);
    bool strided = !traffic.in_row && columns > 0 && traffic.team < target->workers;
    int at_home = MAX(1, strided ? per_host / columns : per_host);
    // Even a few neighbours lie on two hosts, somewhere in the mesh.
    bool in_one_host = traffic.in_row && columns > 0 && per_host % columns == 0;
    bool straddles = per_host < target->workers && !in_one_host;
    return MIN(at_home, traffic.team - straddles);
}

HopCost hop_cost(Type type, Layout from, Layout to, const Target *target) {
    Rates rates = target_rates(target);
    Traffic traffic = hop_traffic(type, from, to, target->workers);
    if (traffic.team <= 1)
        return (HopCost){0};
    int others = traffic.team - 1;
    int at_home = team_at_home(traffic, MAX(from.columns, to.columns), target);
    double abroad = (double)(traffic.team - at_home) / others;
    // Within the window a host adds up its own parts first, and sends only the sum.
    if (from.kind == LAYOUT_PARTIAL && from.columns == 0 && to.kind == LAYOUT_REPLICATED &&
        layout_bytes(type, from, target->workers) <= target->window_bytes) {
        abroad /= at_home;
        others = traffic.team / at_home - 1;
    }
    double latency = rates.at[abroad > 0 ? RATE_NETWORK_LATENCY : RATE_HOST_LATENCY] *
                     (log2(traffic.team) + MESSAGE_SHARE * MAX(others - 1, 0));
    double each =
        abroad / rates.at[RATE_NETWORK_BANDWIDTH] + (1 - abroad) / rates.at[RATE_HOST_BANDWIDTH];
    return (HopCost){traffic.bytes, traffic.bytes * each, latency};
}

double sharing_seconds(const Target *target) {
    return 2 *
           hop_cost((Type){DTYPE_I64}, layout_partial(COMBINE_MIN), (Layout){0}, target).latency;
}
