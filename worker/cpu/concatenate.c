// A concatenation of many parts: each operand is copied into its part of the result.
#include "worker/cpu/routine.h"

static bool prepare_concatenate(Arena *arena G_GNUC_UNUSED, const Job *job, Prepared *prepared,
                                Error *error G_GNUC_UNUSED) {
    prepared->state = (void *)job;
    return true;
}

static void run_concatenate(void *state, const Call *call) {
    const Job *job = state;
    const Node *node = job->node;
    int64_t axis = node->attributes->axis;
    View to = job_view(job, call->buffers, node->operands.count);
    Box box = *call->ranges;
    int64_t start = 0;
    for (int i = 0; i < node->operands.count && start < call->ranges->at[axis].end; i++) {
        int64_t end = start + operand_type(node, i).shape.at[axis];
        box.at[axis] = range_intersect(call->ranges->at[axis], (Range){start, end});
        if (box.at[axis].start < box.at[axis].end) {
            View from = job_view(job, call->buffers, i);
            from.first.at[axis] = start;
            view_copy(&to, &from, &box);
        }
        start = end;
    }
}

const Routine routine_concatenate = {&prim_concatenate, prepare_concatenate, run_concatenate};
