// Gives each buffer an offset in its space: the lowest that is free for its life.
#include "common/base/memory.h"
#include "common/base/numbers.h"
#include "common/ir/dim_rule.h"
#include "common/ir/rewrite.h"
#include "master/schedule/buffers.h"
#include "master/schedule/schedule.h"

enum {
    PAGE_BYTES = 4096,
    STAGGER_BYTES = 3 * MEMORY_ALIGNMENT, // keeps equal buffers from competing for cache sets
    MOST_FITTED_BY_SIZE = 2048,           // which leaves fewer gaps, but takes quadratic time
};

typedef struct {
    Buffer *buffer;
    Life life;
    int64_t bytes;
    int64_t lead; // of those, before the values that have no borders
    int64_t offset;
} Request;

static Request request_for(const Buffers *buffers, Buffer *buffer) {
    Request request = {buffer, {INT32_MAX, 0}};
    for (int i = 0; i < buffer->values.count; i++)
        request.lead = MAX(request.lead, buffers->borders[buffer->values.at[i]->id]);
    request.lead = round_up(request.lead, MEMORY_ALIGNMENT);
    for (int i = 0; i < buffer->values.count; i++) {
        const Value *value = buffer->values.at[i];
        Life life = buffers->lives[value->id];
        if (life.first <= life.last)
            request.life =
                (Life){MIN(request.life.first, life.first), MAX(request.life.last, life.last)};
        Dims shape = value_storage(buffers->arena, value, buffer->stage, buffers->program->workers);
        request.bytes = MAX(request.bytes, request.lead - buffers->borders[value->id] +
                                               type_bytes((Type){value->type.dtype, shape}));
    }
    request.bytes = round_up(request.bytes, MEMORY_ALIGNMENT);
    if (request.bytes >= PAGE_BYTES)
        request.bytes += STAGGER_BYTES;
    return request;
}

static gint compare_starts(gconstpointer a, gconstpointer b) {
    return ((const Request *)a)->life.first - ((const Request *)b)->life.first;
}

static gint compare_sizes(gconstpointer a, gconstpointer b) {
    int64_t first = ((const Request *)a)->bytes, second = ((const Request *)b)->bytes;
    return (first < second) - (first > second);
}

static bool wants(const Request *request, Space space) {
    const Buffer *buffer = request->buffer;
    return buffer->place.space == SPACE_NONE &&
           (space != SPACE_WINDOW || ((buffer->reduced || buffer->gathered) && request->bytes > 0));
}

// Gives each request in turn the lowest offset that is free for its life, or -1 if it would pass
// the limit. Returns the bytes used.
static int64_t fit_in_turn(GArray *requests, GCompareFunc order, Space space, int64_t limit) {
    g_autoptr(GPtrArray) placed = g_ptr_array_new(); // by offset
    int64_t used = 0;
    g_array_sort(requests, order);
    for (guint r = 0; r < requests->len; r++) {
        Request *request = &g_array_index(requests, Request, r);
        request->offset = -1;
        if (!wants(request, space))
            continue;
        int64_t offset = 0;
        for (guint at = 0; at < placed->len; at++) {
            const Request *other = placed->pdata[at];
            bool has_ended = other->life.last < request->life.first;
            if (has_ended && order == compare_starts)
                g_ptr_array_remove_index(placed, at--);
            if (has_ended || other->life.first > request->life.last)
                continue;
            if (other->offset - offset >= request->bytes)
                break;
            offset = MAX(offset, other->offset + other->bytes);
        }
        if (request->bytes > limit - offset)
            continue;
        request->offset = offset;
        guint at = placed->len;
        while (at > 0 && ((const Request *)placed->pdata[at - 1])->offset > offset)
            at--;
        g_ptr_array_insert(placed, (gint)at, request);
        used = MAX(used, offset + request->bytes);
    }
    return used;
}

// Places the requests that have no place yet and fit below `limit`. Returns the bytes used.
static int64_t allocate(GArray *requests, Space space, int64_t limit) {
    int64_t used = fit_in_turn(requests, compare_starts, space, limit);
    if (space != SPACE_WINDOW && requests->len <= MOST_FITTED_BY_SIZE) {
        int64_t by_size = fit_in_turn(requests, compare_sizes, space, limit);
        used = by_size < used ? by_size : fit_in_turn(requests, compare_starts, space, limit);
    }
    for (guint r = 0; r < requests->len; r++) {
        const Request *request = &g_array_index(requests, Request, r);
        if (request->offset >= 0)
            request->buffer->place = (Place){space, request->offset};
    }
    return used;
}

// Lists each buffer once, by its first value.
static void add_requests(const Buffers *buffers, Values values, const Node *stage,
                         GArray *requests) {
    for (int i = 0; i < values.count; i++) {
        Buffer *buffer = buffer_of(buffers, values.at[i]);
        if (buffer->values.at[0] == values.at[i] && (buffer->stage != NULL) == (stage != NULL)) {
            Request request = request_for(buffers, buffer);
            g_array_append_val(requests, request);
        }
    }
}

// Requests for a stage's own buffers if `stage` is given, and else for all others.
static void gather_requests(const Buffers *buffers, const Region *region, const Node *stage,
                            GArray *requests) {
    add_requests(buffers, region->parameters, stage, requests);
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        add_requests(buffers, node->results, stage, requests);
        for (int r = 0; node->primitive != &prim_fusion && r < node->regions.count; r++)
            gather_requests(buffers, node->regions.at[r], stage, requests);
    }
}

// One that reads a collective's result stays, to mark where the collective must have finished.
static bool drop_needless_copy(Builder *b G_GNUC_UNUSED, Node *node, void *buffers) {
    const Node *maker = node->primitive == &prim_copy ? node->operands.at[0]->node : NULL;
    return node->primitive == &prim_copy &&
           !(maker && maker->primitive->class == CLASS_COLLECTIVE) &&
           layout_equal(node->operands.at[0]->layout, node_result(node)->layout) &&
           buffer_of(buffers, node->operands.at[0]) == buffer_of(buffers, node_result(node)) &&
           replace_with(node, node->operands.at[0]);
}

static void publish_places(const Buffers *buffers, const GArray *requests) {
    for (guint r = 0; r < requests->len; r++) {
        const Request *request = &g_array_index(requests, Request, r);
        for (int i = 0; i < request->buffer->values.count; i++) {
            Value *value = request->buffer->values.at[i];
            value->place = request->buffer->place;
            value->place.offset += request->lead - buffers->borders[value->id];
        }
    }
}

bool plan_memory(Program *program, const Target *target, Error *error) {
    g_autoptr(Arena) arena = arena_create();
    Buffers *buffers = buffers_of(arena, program);
    coalesce_copies(buffers);
    if (target->device == DEVICE_CPU) // a GPU's buffers must all be aligned
        nest_in_borders(buffers);
    overwrite_dying_operands(buffers);
    g_autoptr(GArray) requests = g_array_new(false, false, sizeof(Request));
    gather_requests(buffers, program->main, NULL, requests);
    program->window_bytes = allocate(requests, SPACE_WINDOW, target->window_bytes);
    program->private_bytes = allocate(requests, SPACE_PRIVATE, INT64_MAX);
    for (guint r = 0; r < requests->len; r++)
        if (g_array_index(requests, Request, r).buffer->place.space == SPACE_NONE)
            return FAIL(error, ERROR_EXHAUSTED, "the graph needs more memory than any machine has");
    publish_places(buffers, requests);
    for (int position = 0; position < buffers->timeline.count; position++) {
        const Node *node = buffers->timeline.at[position];
        if (!node || node->primitive != &prim_stage)
            continue;
        g_array_set_size(requests, 0);
        gather_requests(buffers, node->regions.at[0], node, requests);
        int64_t bytes = allocate(requests, SPACE_BLOCK, INT64_MAX);
        program->block_bytes = MAX(program->block_bytes, bytes);
        publish_places(buffers, requests);
    }
    return rewrite_region(program, program->main, drop_needless_copy, buffers, error);
}
