// A GPU has no stages to keep a row in cache. Instead, fusions that pass values along within each
// row become one kernel, in which a team of threads goes over its row once for each reduction that
// waits for another. A softmax then reads its operand once, and stores nothing but its result.
#include "common/primitives/primitives.h"
#include "common/primitives/regions.h"
#include "master/schedule/grouping.h"
#include "master/schedule/schedule.h"

enum {
    MOST_NODES = 160,
    MOST_BUFFERS = 48,
    SHORT_ROW = 8192, // one block is soon done with it
    MANY_ROWS = 256,  // for each worker: a block for each keeps the GPU busy
};

static bool reduces_rows(const Node *node, int workers) {
    Dims shape = node->attributes->shape;
    Dims axes = node->attributes->axes;
    if (axes.rank == 0 || axes.at[0] != shape.rank - axes.rank)
        return false;
    for (int i = 0; i < axes.rank; i++)
        if (split_mesh_axis(node->split, (int)axes.at[i]) >= 0)
            return false;
    const Nodes *inner = &node->regions.at[0]->nodes;
    for (int n = 0; n < inner->count; n++)
        if (inner->at[n]->attributes->in_order)
            return false;
    int64_t length = dims_product(dims_pick(shape, axes));
    return length > 1 &&
           (length <= SHORT_ROW || dims_product(shape) / length / workers >= MANY_ROWS);
}

// If a group reduces, the last of its loops run along the rows.
static FusedLoops *rows_of(const Grouping *grouping, const Node *node) {
    FusedLoops *rows = fused_loops_of(grouping, node);
    return rows && (!fusion_accumulator(node) || reduces_rows(node, grouping->program->workers))
               ? rows
               : NULL;
}

// The minor group covers the same elements, or has one for each row, with or without axes of 1.
static bool rows_fit(const FusedLoops *major, const FusedLoops *minor) {
    if (major->axes.rank == 0 || !splits_equal(major->split, minor->split) ||
        major->nodes + minor->nodes > MOST_NODES || major->buffers + minor->buffers > MOST_BUFFERS)
        return false;
    if (dims_equal(major->shape, minor->shape))
        return minor->axes.rank == 0 || dims_equal(major->axes, minor->axes);
    Dims kept = dims_without(major->shape, major->axes);
    return minor->axes.rank == 0 &&
           (dims_equal(minor->shape, kept) ||
            dims_equal(minor->shape, dims_join(kept, dims_filled(major->axes.rank, 1))));
}

// Whether each point takes the element that has its own index, along every axis that has several.
static bool reads_own_element(const Grouping *grouping, const Node *node, int operand) {
    Dims shape = operand_type(node, operand).shape;
    const AxisLabels *labels = &grouping->members[node->id].rule->operands[operand];
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.at[axis] > 1 &&
            (labels->at[axis] != axis || node->attributes->shape.at[axis] != shape.at[axis]))
            return false;
    return true;
}

static void try_merge(Grouping *grouping, const Node *node, Group *other) {
    Group *own = grouping->members[node->id].group;
    if (!other || other == own || !other->state)
        return;
    bool leads = ((const FusedLoops *)own->state)->axes.rank > 0;
    Group *major = leads ? own : other;
    Group *minor = leads ? other : own;
    if (rows_fit(major->state, minor->state))
        groups_try_fusing(grouping, major, minor, reads_own_element, node);
}

static void merge_in_region(Region *region, void *context) {
    Grouping *grouping = context;
    grouping_enter(grouping, region);
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        const FusedLoops *rows = grouping->members[node->id].group->state = rows_of(grouping, node);
        for (int i = 0; rows && i < node->operands.count; i++)
            try_merge(grouping, node, group_making(grouping, node->operands.at[i]));
    }
    grouping_leave_fused(grouping, region);
}

bool merge_rows(Program *program, Error *error G_GNUC_UNUSED) {
    g_autoptr(Arena) arena = arena_create();
    Grouping grouping = grouping_create(arena, program);
    for_each_region(program->main, merge_in_region, &grouping);
    return true;
}
