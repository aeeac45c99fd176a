#include "master/schedule/overlap.h"

#include "common/ir/rewrite.h"
#include "common/primitives/primitives.h"
#include "master/schedule/grouping.h"

enum {
    SMALL_GATHER_BYTES = 16 << 10,
    LONGEST_HOLD = 2, // heavy nodes between two readers that share a gather

    MOST_WAITING_BYTES = 256 << 10, // a larger all-reduce leaves at once
    BUCKET_BYTES = 1 << 20,
    MOST_MERGED = 64,

    MOST_SCATTERED_BYTES = 32 << 20,
};

bool is_heavy(const Node *node) {
    return node->primitive->class != CLASS_CONTROL &&
           (node_contains(node, &prim_dot) || node_contains(node, &prim_convolution) ||
            node_contains(node, &prim_sum_products));
}

static int64_t held_bytes(const Program *program, const Value *value) {
    return layout_bytes(value->type, value->layout, program->workers);
}

const Value *behind_views(const Value *value) {
    while (value->node && value->node->primitive->class == CLASS_VIEW)
        value = value->node->operands.at[0];
    return value;
}

// Whether the value is a gathered parameter, or a view of one.
static bool is_gathered_weight(const Program *program, const Value *value) {
    const Node *gather = made_by(behind_views(value), &prim_all_gather);
    return gather && !behind_views(gather->operands.at[0])->node &&
           held_bytes(program, value) > SMALL_GATHER_BYTES;
}

// The latest form of a gathered value.
typedef struct {
    Value *value;
    int read_at; // in heavy nodes
} Gathered;

typedef struct {
    Program *program;
    Arena *arena;
    bool again;
    GHashTable *latest; // by original value
    Nodes settled;
    Nodes recent; // from the last heavy node on; gathers go before these
    int heavy_count;
} Gatherer;

static Value *gathered(Gatherer *g, Value *original) {
    Gathered *latest = g_hash_table_lookup(g->latest, original);
    if (!latest || (g->again && g->heavy_count - latest->read_at > LONGEST_HOLD)) {
        Node *node = node_copy(g->program, original->node);
        bool is_view = node->primitive->class == CLASS_VIEW;
        if (is_view)
            node->operands.at[0] = gathered(g, node->operands.at[0]);
        Nodes *list = is_view ? &g->recent : &g->settled;
        LIST_PUSH(g->arena, list, node);
        latest = ARENA_NEW(g->arena, Gathered);
        latest->value = node_result(node);
        g_hash_table_insert(g->latest, original, latest);
    }
    latest->read_at = g->heavy_count;
    return latest->value;
}

static void settle(Gatherer *g) {
    for (int n = 0; n < g->recent.count; n++)
        LIST_PUSH(g->arena, &g->settled, g->recent.at[n]);
    g->recent.count = 0;
}

static void gather_all(Gatherer *g, Values values) {
    for (int i = 0; i < values.count; i++)
        if (is_gathered_weight(g->program, values.at[i]))
            values.at[i] = gathered(g, values.at[i]);
}

void place_gathers(Program *program, Region *region, bool again) {
    g_autoptr(Arena) arena = arena_create();
    g_autoptr(GHashTable) latest = g_hash_table_new(NULL, NULL);
    Gatherer g = {program, arena, again, latest};
    for (int n = 0; n < region->nodes.count; n++) {
        Node *node = region->nodes.at[n];
        if (node->results.count == 1 && is_gathered_weight(program, node_result(node)))
            continue;
        gather_all(&g, node->operands);
        if (is_heavy(node)) {
            settle(&g);
            g.heavy_count++;
        }
        LIST_PUSH(arena, &g.recent, node);
    }
    gather_all(&g, region->results);
    settle(&g);
    place_in_order(program, region, g.settled);
}

typedef struct {
    Program *program;
    Region *region;
    Nodes waiting;
    int64_t bytes;
} Bucket;

// The smallest come first, since they can share a mailbox.
static gint compare_sizes(gconstpointer a, gconstpointer b, gpointer program) {
    int64_t first = held_bytes(program, node_result(*(const Node *const *)a));
    int64_t second = held_bytes(program, node_result(*(const Node *const *)b));
    return (first > second) - (first < second);
}

static void send_bucket(Bucket *bucket) {
    Arena *arena = bucket->program->arena;
    Nodes *waiting = &bucket->waiting;
    if (waiting->count == 0)
        return;
    g_qsort_with_data(waiting->at, waiting->count, sizeof(Node *), compare_sizes, bucket->program);
    Node *merged = waiting->at[0];
    for (int n = 1; n < waiting->count; n++) {
        Value *result = node_result(waiting->at[n]);
        result->node = merged;
        result->index = n;
        LIST_PUSH(arena, &merged->operands, waiting->at[n]->operands.at[0]);
        LIST_PUSH(arena, &merged->results, result);
    }
    bucket->region->nodes.at[bucket->region->nodes.count++] = merged;
    waiting->count = 0;
    bucket->bytes = 0;
}

static bool reads_any(const Node *node, Nodes makers) {
    for (int i = 0; i < node->operands.count; i++)
        for (int n = 0; n < makers.count; n++)
            if (node->operands.at[i]->node == makers.at[n])
                return true;
    return false;
}

void fill_buckets(Program *program, Region *region) {
    g_autoptr(Arena) arena = arena_create();
    Nodes nodes = region->nodes;
    Bucket bucket = {program, region};
    region->nodes.count = 0;
    for (int n = 0; n < nodes.count; n++) {
        Node *node = nodes.at[n];
        if (reads_any(node, bucket.waiting))
            send_bucket(&bucket);
        if (node->primitive != &prim_all_reduce ||
            held_bytes(program, node_result(node)) > MOST_WAITING_BYTES) {
            region->nodes.at[region->nodes.count++] = node;
            continue;
        }
        LIST_PUSH(arena, &bucket.waiting, node);
        bucket.bytes += held_bytes(program, node_result(node));
        if (bucket.waiting.count == MOST_MERGED || bucket.bytes >= BUCKET_BYTES)
            send_bucket(&bucket);
    }
    send_bucket(&bucket);
}

void limit_scatters(Program *program, Region *region) {
    g_autoptr(Arena) arena = arena_create();
    Nodes nodes = region->nodes;
    Nodes scatters = {0};
    int ended = 0;
    int64_t bytes = 0;
    region->nodes = (Nodes){0};
    for (int n = 0; n < nodes.count; n++) {
        Node *node = nodes.at[n];
        if (node->primitive == &prim_reduce_scatter) {
            bytes += held_bytes(program, node->operands.at[0]);
            for (; ended < scatters.count && bytes > MOST_SCATTERED_BYTES; ended++) {
                Node *old = scatters.at[ended];
                Node *keep = node_create(program, &prim_keep, NULL, old->results, old->origin);
                keep->split = split_for_layout(node_result(old)->layout);
                LIST_PUSH(program->arena, &region->nodes, keep);
                bytes -= held_bytes(program, old->operands.at[0]);
            }
            LIST_PUSH(arena, &scatters, node);
        }
        LIST_PUSH(program->arena, &region->nodes, node);
    }
}
