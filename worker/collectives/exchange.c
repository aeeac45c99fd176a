#include "worker/collectives/exchange.h"

#include "worker/collectives/messages.h"
#include "worker/collectives/route.h"
#include "worker/collectives/shuffle.h"

// Transfers that take one route: a bundle of small all-reduces, or else a single transfer.
typedef struct {
    int first;
    Bundle *bundle;
    MessageRoute *by_messages;
    WindowRoute *by_window; // NULL if the source cannot be combined in the window
    void *source;           // while it is under way
    int tag;
} Part;

struct Exchange {
    Cluster *cluster;
    Arena *arena;
    LIST(Part) parts;
    void **targets; // while it is under way
    int count;
};

// Returns how many of the transfers the part takes, or 0 on failure.
static int plan_part(Exchange *exchange, Part *part, const Transfer *transfers, int count,
                     Error *error) {
    Cluster *cluster = exchange->cluster;
    Arena *arena = exchange->arena;
    int bundled = bundle_capacity(transfers, count);
    if (bundled > 0) {
        part->bundle = bundle_create(cluster, transfers, bundled, arena, error);
        return part->bundle ? bundled : 0;
    }
    int64_t bytes = type_bytes(transfers->type);
    if (transfers->from.kind == LAYOUT_PARTIAL && bytes > 0 &&
        bytes <= cluster_window_bytes(cluster)) {
        part->by_window = window_route_create(cluster, transfers, arena, error);
        if (!part->by_window)
            return 0;
    }
    part->by_messages = message_route_create(cluster, cluster->everyone, transfers, arena, error);
    return part->by_messages ? 1 : 0;
}

Exchange *exchange_create(Cluster *cluster, const Transfer *transfers, int count, Error *error) {
    Arena *arena = arena_create();
    Exchange *exchange = ARENA_NEW(arena, Exchange);
    *exchange = (Exchange){cluster, arena, .targets = ARENA_ARRAY(arena, void *, count), count};
    for (int first = 0; first < count;) {
        Part part = {.first = first};
        int taken = plan_part(exchange, &part, transfers + first, count - first, error);
        if (taken == 0) {
            error_add_context(error, "exchanging %s", type_text(transfers[first].type).text);
            arena_free(arena);
            return NULL;
        }
        LIST_PUSH(arena, &exchange->parts, part);
        first += taken;
    }
    return exchange;
}

void exchange_free(Exchange *exchange) {
    if (exchange)
        arena_free(exchange->arena);
}

static bool goes_by_window(const Exchange *exchange, const Part *part) {
    return part->by_window && host_window_holds(&exchange->cluster->host, part->source);
}

void exchange_start(Exchange *exchange, void *const *sources, void *const *targets) {
    for (int i = 0; i < exchange->count; i++)
        exchange->targets[i] = targets[i];
    for (int i = 0; i < exchange->parts.count; i++) {
        Part *part = &exchange->parts.at[i];
        part->source = sources[part->first];
        part->tag = messages_next_tag(exchange->cluster);
        if (part->bundle)
            bundle_start(part->bundle, sources + part->first, part->tag);
        else if (!goes_by_window(exchange, part))
            message_route_start(part->by_messages, part->source, targets[part->first], part->tag);
    }
}

void exchange_finish(Exchange *exchange) {
    for (int i = 0; i < exchange->parts.count; i++) {
        const Part *part = &exchange->parts.at[i];
        void **targets = exchange->targets + part->first;
        if (part->bundle)
            bundle_finish(part->bundle, targets);
        else if (goes_by_window(exchange, part))
            window_route_run(part->by_window, part->source, targets[0], part->tag);
        else
            message_route_finish(part->by_messages);
    }
}

static bool shuffle_once(Cluster *cluster, const Transfer *transfer, Dims target_shape,
                         const void *source, void *target, Error *error) {
    g_autoptr(Arena) arena = arena_create();
    Shuffle *shuffle =
        shuffle_create(cluster, cluster->everyone, transfer, target_shape, arena, error);
    if (!cluster_agree(cluster, shuffle != NULL, NULL, error))
        return false;
    shuffle_start(shuffle, source, target, messages_next_tag(cluster));
    shuffle_finish(shuffle);
    return true;
}

bool exchange_scatter(Cluster *cluster, Type type, Layout layout, const void *whole, void *shard,
                      Error *error) {
    Transfer transfer = {type, layout_pinned(0), layout};
    return shuffle_once(cluster, &transfer, type.shape, whole, shard, error);
}

bool exchange_gather(Cluster *cluster, Type type, Layout layout, const void *shard, Dims shape,
                     void *whole, Error *error) {
    Transfer transfer = {type, layout, layout_pinned(0)};
    return shuffle_once(cluster, &transfer, shape, shard, whole, error);
}
