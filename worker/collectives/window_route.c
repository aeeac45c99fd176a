#include "worker/collectives/route.h"

#include "worker/collectives/fold.h"
#include "worker/collectives/shuffle.h"

enum {
    LEAST_RUN_BYTES = 128 // shorter runs are better combined whole, and then picked apart
};

// A rank's part of a row-major tensor, as runs of bytes at even steps.
typedef struct {
    Range first; // in the tensor
    int64_t count;
    int64_t step;       // in the tensor
    int64_t shard_step; // in the rank's buffer
} Runs;

// What this rank copies from one of its host's.
typedef struct {
    int neighbour; // its rank in the host
    View source;
    View target; // which has its shard too, if the transfer gathers
    Box box;
} Pickup;

struct WindowRoute {
    Cluster *cluster;
    Transfer transfer; // as the team sees it
    Team team;
    View target;
    LIST(Pickup) pickups; // of the source or, if that is partial, of the result
    bool gathers;         // each rank's target has room for its own shard

    Combination combination;
    int *neighbours; // the ranks in the host whose sources are combined
    int neighbour_count;
    Range slice; // the bytes that this rank combines for them
    Runs wanted; // what makes up this rank's target, if `direct`
    bool direct; // each rank does best to combine just what it wants
    bool leaves_host;
    MessageRoute *between_hosts; // for the slice; NULL if there is none
    char **sources;              // by neighbour
    char **targets;

    char *source; // while it is under way
    bool is_with_leader;
};

// Whether each rank needs only its own row's sources.
static bool stays_in_rows(const Transfer *transfer) {
    const Layout *from = &transfer->from;
    const Layout *to = &transfer->to;
    return from->columns > 0 && !from->partial[0] &&
           (!is_cut(from->over[0]) ||
            (to->columns == from->columns && cuts_equal(from->over[0], to->over[0])));
}

static bool stays_in_host(const Cluster *cluster, const Transfer *transfer) {
    return cluster->hosts == 1 ||
           (stays_in_rows(transfer) && cluster->workers_per_host % transfer->from.columns == 0);
}

bool window_route_exists(const Cluster *cluster, const Transfer *transfer) {
    const Layout *from = &transfer->from;
    int64_t bytes = layout_bytes(transfer->type, *from, cluster_size(cluster));
    if (bytes == 0 || bytes > cluster_window_bytes(cluster) || from->kind == LAYOUT_PINNED)
        return false;
    return stays_in_host(cluster, transfer) || (from->kind == LAYOUT_PARTIAL && from->columns == 0);
}

static int rank_in_host(const Cluster *cluster, int rank) {
    return cluster->host.rank + rank - cluster_rank(cluster);
}

static void plan_pickups(WindowRoute *route, Box wanted, Arena *arena) {
    const Transfer *transfer = &route->transfer;
    Team team = route->team;
    for (int i = 0; i < team.size; i++) {
        Box box =
            box_intersect(wanted, layout_box(transfer->type.shape, transfer->from, i, team.size));
        if (!holder_supplies(transfer->from, i, team.self) || dims_product(box_shape(&box)) == 0)
            continue;
        Pickup pickup = {rank_in_host(route->cluster, i),
                         layout_view(transfer->type, transfer->from, i, team.size, NULL),
                         layout_view(transfer->type, transfer->to, i, team.size, NULL), box};
        LIST_PUSH(arena, &route->pickups, pickup);
    }
    route->gathers = !layout_has_halo(transfer->to) &&
                     layout_covers(transfer->to, transfer->from, transfer->type.shape, team.size);
}

// The bytes of a row-major tensor that `rank` holds, given that they are contiguous.
static Range bytes_held(Type type, Layout layout, int rank, int workers) {
    if (!pin_admits(layout.pin, rank))
        return (Range){0, 0};
    Box box = layout_box(type.shape, layout, rank, workers);
    Dims start = box_start(&box);
    int64_t first = dims_offset(type.shape, &start) * dtype_bytes(type.dtype);
    return (Range){first, first + type_bytes((Type){type.dtype, box_shape(&box)})};
}

// Of a layout with one mesh axis and no halo.
static Runs runs_held(Type type, Layout layout, int rank, int workers) {
    int axis = layout.kind == LAYOUT_SPLIT ? layout.over[0].label : 0;
    Type inner = {type.dtype, dims_slice(type.shape, axis, type.shape.rank)};
    layout.over[0].label = 0;
    return (Runs){bytes_held(inner, layout, rank, workers),
                  dims_product(dims_slice(type.shape, 0, axis)), type_bytes(inner),
                  layout_bytes(inner, layout, workers)};
}

// All ranks come to the same answer.
static void plan_direct(WindowRoute *route) {
    const Transfer *transfer = &route->transfer;
    if (route->leaves_host || transfer->to.columns > 0 || layout_has_halo(transfer->to) ||
        transfer_cuts_groups(transfer))
        return;
    Runs runs = route->wanted =
        runs_held(transfer->type, transfer->to, route->team.self, route->team.size);
    // Two ranks move less by both combining everything than by sharing halves.
    route->direct = transfer->to.kind == LAYOUT_REPLICATED
                        ? route->team.size == 2
                        : runs.count == 1 || runs.shard_step >= LEAST_RUN_BYTES;
}

static bool plan_combining(WindowRoute *route, Arena *arena, Error *error) {
    Cluster *cluster = route->cluster;
    const Transfer *transfer = &route->transfer;
    Team team = route->team;
    int count = route->neighbour_count = route->leaves_host ? cluster->host.size : team.size;
    route->neighbours = ARENA_ARRAY(arena, int, count);
    for (int i = 0; i < count; i++)
        route->neighbours[i] = route->leaves_host ? i : rank_in_host(cluster, team.ranks[i]);
    route->sources = ARENA_ARRAY(arena, char *, count);
    route->targets = ARENA_ARRAY(arena, char *, count);
    route->combination = combination_of(transfer->from.combiner, transfer->type);
    plan_direct(route);

    int position = route->leaves_host ? cluster->host.rank : team.self;
    int slice_count = route->leaves_host ? cluster->rails : team.size;
    if (position >= slice_count)
        return true;
    Type groups = type_as_groups(transfer->type, transfer->from.combiner);
    Layout slices = layout_of_slices(groups);
    route->slice = bytes_held(groups, slices, position, slice_count);
    if (!route->leaves_host)
        return true;
    Box slice = layout_box(groups.shape, slices, position, slice_count);
    Transfer between = {{groups.dtype, box_shape(&slice)}, transfer->from};
    route->between_hosts =
        message_route_create(cluster, cluster->rail, &between, between.type.shape, arena, error);
    return route->between_hosts != NULL;
}

WindowRoute *window_route_create(Cluster *cluster, const Transfer *transfer, Arena *arena,
                                 Error *error) {
    WindowRoute *route = ARENA_NEW(arena, WindowRoute);
    *route = (WindowRoute){cluster, *transfer, .leaves_host = !stays_in_host(cluster, transfer)};
    Team team = route->team = team_for(cluster, &route->transfer, arena);
    Type type = route->transfer.type;
    route->target = layout_view(type, route->transfer.to, team.self, team.size, NULL);
    Box wanted = layout_box(type.shape, route->transfer.to, team.self, team.size);
    if (transfer->from.kind != LAYOUT_PARTIAL) {
        plan_pickups(route, wanted, arena);
        return route;
    }
    if (!plan_combining(route, arena, error))
        return NULL;
    if (pin_admits(route->transfer.to.pin, team.self))
        LIST_PUSH(arena, &route->pickups,
                  ((Pickup){route->neighbours[0], view_of_tensor(&(Tensor){type}), .box = wanted}));
    return route;
}

bool window_route_leaves_host(const WindowRoute *route) {
    return route->leaves_host;
}

bool window_route_serves(const WindowRoute *route, const char *source, const char *target) {
    const Host *host = &route->cluster->host;
    return host_window_holds(host, source) || (route->gathers && host_window_holds(host, target));
}

// Copies this rank's own part, or else the others'. Where the sources are private, as a variable's
// shards are, each rank finds the others' in their targets.
static void pick_up(WindowRoute *route, bool own) {
    const Host *host = &route->cluster->host;
    bool is_combined = route->transfer.from.kind == LAYOUT_PARTIAL;
    bool from_source = own || host_window_holds(host, route->source);
    for (int i = 0; i < route->pickups.count; i++) {
        const Pickup *pickup = &route->pickups.at[i];
        View from = from_source ? pickup->source : pickup->target;
        from.data = host_counterpart(host, pickup->neighbour,
                                     from_source ? route->source : route->target.data);
        if ((!is_combined && pickup->neighbour == host->rank) == own &&
            from.data != route->target.data)
            view_copy(&route->target, &from, &pickup->box);
    }
}

void window_route_begin(WindowRoute *route, char *source, char *target) {
    route->source = source;
    route->target.data = target;
    pick_up(route, true);
}

static void find_counterparts(const WindowRoute *route, const char *address, char **counterparts) {
    for (int i = 0; i < route->neighbour_count; i++)
        counterparts[i] = host_counterpart(&route->cluster->host, route->neighbours[i], address);
}

static void combine(WindowRoute *route, Range bytes, char *const *targets, int target_count) {
    find_counterparts(route, route->source + bytes.start, route->sources);
    fold(&route->combination, route->sources, route->neighbour_count, targets, target_count,
         bytes.end - bytes.start);
}

static void combine_wanted(WindowRoute *route) {
    const Runs *runs = &route->wanted;
    for (int64_t i = 0; i < runs->count; i++) {
        char *target = route->target.data + i * runs->shard_step;
        Range run = {runs->first.start + i * runs->step, runs->first.end + i * runs->step};
        combine(route, run, &target, 1);
    }
}

void window_route_read(WindowRoute *route, int tag) {
    const Host *host = &route->cluster->host;
    char *source = route->source;
    char *target = route->target.data;
    route->is_with_leader = false;
    if (route->transfer.from.kind != LAYOUT_PARTIAL) {
        pick_up(route, false);
    } else if (!route->leaves_host && route->transfer.to.kind == LAYOUT_REPLICATED &&
               host_window_holds(host, target)) {
        find_counterparts(route, target + route->slice.start, route->targets);
        combine(route, route->slice, route->targets, route->neighbour_count);
    } else if (route->direct) {
        combine_wanted(route);
    } else {
        // The whole result is gathered in the first neighbour's source, and copied from there.
        char *slice = host_counterpart(host, route->neighbours[0], source + route->slice.start);
        combine(route, route->slice, &slice, 1);
        if (route->between_hosts)
            message_route_start(route->between_hosts, slice, slice, tag);
        route->is_with_leader = true;
    }
}

bool window_route_settle(WindowRoute *route) {
    if (route->between_hosts)
        message_route_finish(route->between_hosts);
    return route->is_with_leader;
}

void window_route_deliver(WindowRoute *route) {
    if (route->is_with_leader)
        pick_up(route, false);
}
