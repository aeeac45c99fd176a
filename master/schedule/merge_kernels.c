// Two fusions become one kernel if one reads the other's result at the point where it is made, or
// if both sweep the same large operand.
#include "common/primitives/primitives.h"
#include "common/primitives/regions.h"
#include "master/schedule/grouping.h"
#include "master/schedule/schedule.h"

#include <math.h>
#include <string.h>

enum {
    MOST_NODES = 128,
    MOST_BUFFERS = 32,
    TALL_RATIO = 8, // of a product's depth to the side of its result
    LEAST_TALL_DEPTH = 2048,
    SMALL_KERNEL_POINTS = 16 * 1024,   // too few to be worth dividing
    SMALL_REDUCTION_BYTES = 16 * 1024, // too few to be worth overlapping
};

// A member covers all of its group's loops, or follows the accumulation and covers the rest.
static FusedLoops *loops_of(const Grouping *grouping, const Node *node) {
    FusedLoops *loops = fused_loops_of(grouping, node);
    // Scans and scatters store in their own ways.
    return loops && (!fusion_accumulator(node) || loops->axes.rank > 0) ? loops : NULL;
}

// An accumulation that something follows cannot be cut, so there must be enough else to cut.
static bool can_follow(const FusedLoops *first, const FusedLoops *then) {
    Dims kept = dims_without(dims_sequence(0, first->shape.rank), first->axes);
    if (then->axes.rank > 0 || !dims_equal(dims_pick(first->shape, kept), then->shape))
        return false;
    Split split = then->split;
    for (Cut *cut = split.over; cut < split.over + MESH_AXES; cut++)
        cut->label = is_cut(*cut) ? (int)kept.at[cut->label] : 0;
    return splits_equal(first->split, split) &&
           (dims_product(then->shape) >= dims_product(dims_pick(first->shape, first->axes)) / 4 ||
            dims_product(first->shape) <= SMALL_KERNEL_POINTS);
}

// Such as a small layer's gradient over a large batch. An epilogue would save it nothing, and
// without one it can take its factors block by block, as they are made.
static bool is_tall_product(const Group *group) {
    const FusedLoops *loops = group->state;
    double depth = (double)dims_product(dims_pick(loops->shape, loops->axes));
    double results = (double)dims_product(loops->shape) / depth;
    return depth >= LEAST_TALL_DEPTH && depth > TALL_RATIO * sqrt(results) &&
           node_contains(group->members.at[0], &prim_sum_products);
}

// `major` has the loops of the whole.
static bool loops_fit(const FusedLoops *major, const FusedLoops *minor, bool siblings) {
    if (major->nodes + minor->nodes > MOST_NODES || major->buffers + minor->buffers > MOST_BUFFERS)
        return false;
    if (siblings && major->checks != minor->checks)
        return false;
    if (!dims_equal(major->shape, minor->shape))
        return !siblings && can_follow(major, minor);
    return splits_equal(major->split, minor->split) &&
           (minor->axes.rank == 0 || (siblings && dims_equal(major->axes, minor->axes)));
}

static bool reads_in_place(const Grouping *grouping, const Node *node, int operand) {
    Dims shape = operand_type(node, operand).shape;
    const AxisLabels *labels = &grouping->members[node->id].rule->operands[operand];
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.at[axis] > 1 && labels->at[axis] != axis)
            return false;
    return dims_equal(shape, node->attributes->shape);
}

// Whether each point reads elements of its own.
static bool sweeps(const Grouping *grouping, const Node *node, int operand) {
    Dims shape = node->attributes->shape;
    for (int loop = 0; loop < shape.rank; loop++)
        if (shape.at[loop] > 1 &&
            axis_with_label(&grouping->members[node->id].rule->operands[operand], loop) < 0)
            return false;
    return true;
}

static void try_merge(Grouping *grouping, const Node *node, Group *other, bool siblings) {
    Group *own = grouping->members[node->id].group;
    if (!other || other == own || !other->state)
        return;
    const FusedLoops *own_loops = own->state;
    const FusedLoops *other_loops = other->state;
    bool leads = own_loops->axes.rank > other_loops->axes.rank;
    Group *major = leads ? own : other;
    Group *minor = leads ? other : own;
    if (loops_fit(major->state, minor->state, siblings) && (siblings || !is_tall_product(major)))
        groups_try_fusing(grouping, major, minor, reads_in_place, node);
}

typedef struct {
    const Node *fusion;
    const AxisLabels *labels;
} Sweep;

typedef struct {
    Grouping grouping;
    Sweep *last_sweep; // by value id: the latest fusion that reads all of it
    int *awaited;      // by node id: one more than the position of the last reduction that it needs
} Merger;

static void note_awaited(const Merger *merger, const Node *node, int position) {
    int *awaited = &merger->awaited[node->id];
    for (int i = 0; i < node->operands.count; i++) {
        const Value *x = node->operands.at[i];
        if (x->layout.kind == LAYOUT_PARTIAL && type_bytes(x->type) > SMALL_REDUCTION_BYTES)
            *awaited = position + 1;
        else if (x->node)
            *awaited = MAX(*awaited, merger->awaited[x->node->id]);
    }
}

// Sweeps in different orders share no cache lines. Nor should one wait for a reduction that only
// the other needs, as the backward pass would for a weight's update.
static void join_sweep(Merger *merger, const Node *node, int operand) {
    Grouping *grouping = &merger->grouping;
    const AxisLabels *labels = &grouping->members[node->id].rule->operands[operand];
    Sweep *last = &merger->last_sweep[node->operands.at[operand]->id];
    if (last->fusion && memcmp(last->labels, labels, sizeof *labels) == 0 &&
        merger->awaited[last->fusion->id] == merger->awaited[node->id])
        try_merge(grouping, node, grouping->members[last->fusion->id].group, true);
    *last = (Sweep){node, labels};
}

static void merge_in_region(Region *region, void *context) {
    Merger *merger = context;
    Grouping *grouping = &merger->grouping;
    grouping_enter(grouping, region);
    const Node *last_scalar = NULL;
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        Group *group = grouping->members[node->id].group;
        note_awaited(merger, node, n);
        group->state = loops_of(grouping, node);
        if (!group->state)
            continue;
        for (int i = 0; i < node->operands.count; i++)
            try_merge(grouping, node, group_making(grouping, node->operands.at[i]), false);
        for (int i = 0; i < node->operands.count; i++)
            if (sweeps(grouping, node, i))
                join_sweep(merger, node, i);
        if (node->attributes->shape.rank == 0 && last_scalar)
            try_merge(grouping, node, grouping->members[last_scalar->id].group, true);
        if (node->attributes->shape.rank == 0)
            last_scalar = node;
    }
    grouping_leave_fused(grouping, region);
}

bool merge_kernels(Program *program, Error *error G_GNUC_UNUSED) {
    g_autoptr(Arena) arena = arena_create();
    Merger merger = {grouping_create(arena, program),
                     ARENA_ARRAY(arena, Sweep, program->value_count),
                     ARENA_ARRAY(arena, int, program->node_count)};
    for_each_region(program->main, merge_in_region, &merger);
    return true;
}
