#include "master/report/step_stats.h"

#include "master/report/log.h"

#include <inttypes.h>

typedef Tensorflow__NodeExecStats NodeStats;
typedef Tensorflow__DeviceStepStats DeviceStats;

// A client refuses the whole message if any of its strings is not UTF-8.
static char *valid(Arena *arena, const char *text) {
    g_autofree char *copy = g_utf8_make_valid(text, -1);
    return arena_printf(arena, "%s", copy);
}

// In the form that TensorFlow's timeline parses.
static char *label_of(const Event *event, Arena *arena) {
    const char *op = *event->op ? event->op : event_kind_name(event->kind);
    if (event->bytes == 0)
        return arena_printf(arena, "%s = %s(%s)", event->name, op, event->detail);
    return arena_printf(arena, "[%" PRId64 "B] %s = %s(from %s to %s)", event->bytes, event->name,
                        op, rank_text(event->from).text, rank_text(event->to).text);
}

static void add_bytes(NodeStats *node, int64_t bytes, Arena *arena) {
    struct {
        Tensorflow__NodeOutput *list[1];
        Tensorflow__NodeOutput output;
        Tensorflow__TensorDescription tensor;
        Tensorflow__AllocationDescription allocation;
    } *parts = arena_allocate(arena, sizeof *parts);
    tensorflow__node_output__init(&parts->output);
    tensorflow__tensor_description__init(&parts->tensor);
    tensorflow__allocation_description__init(&parts->allocation);
    parts->allocation.requested_bytes = bytes;
    parts->tensor.allocation_description = &parts->allocation;
    parts->output.tensor_description = &parts->tensor;
    parts->list[0] = &parts->output;
    node->output = parts->list;
    node->n_output = 1;
}

static NodeStats *node_stats_of(const Event *event, Arena *arena) {
    NodeStats *node = ARENA_NEW(arena, NodeStats);
    tensorflow__node_exec_stats__init(node);
    node->node_name = valid(arena, event->name);
    node->timeline_label = valid(arena, label_of(event, arena));
    node->all_start_nanos = event->start;
    node->all_start_micros = event->start / 1000;
    node->all_end_rel_nanos = node->op_end_rel_nanos = event->duration;
    node->all_end_rel_micros = node->op_end_rel_micros = event->duration / 1000;
    if (event->bytes > 0)
        add_bytes(node, event->bytes, arena);
    return node;
}

Tensorflow__StepStats *step_stats_of(const Event *events, int count, Arena *arena) {
    int workers = 0;
    for (int i = 0; i < count; i++)
        workers = MAX(workers, events[i].rank + 1);
    LIST(NodeStats *) *lanes = arena_allocate(arena, sizeof *lanes * (size_t)workers);
    for (int i = 0; i < count; i++)
        LIST_PUSH(arena, &lanes[events[i].rank], node_stats_of(&events[i], arena));

    Tensorflow__StepStats *stats = ARENA_NEW(arena, Tensorflow__StepStats);
    tensorflow__step_stats__init(stats);
    stats->dev_stats = ARENA_ARRAY(arena, DeviceStats *, workers);
    for (int rank = 0; rank < workers; rank++) {
        if (lanes[rank].count == 0)
            continue;
        DeviceStats *device = stats->dev_stats[stats->n_dev_stats++] =
            ARENA_NEW(arena, DeviceStats);
        tensorflow__device_step_stats__init(device);
        device->device = arena_printf(arena, "/job:rank/replica:0/task:%d/device:CPU:0", rank);
        device->node_stats = lanes[rank].at;
        device->n_node_stats = (size_t)lanes[rank].count;
    }
    return stats;
}
