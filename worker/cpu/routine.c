#include "worker/cpu/routine.h"

#include "common/base/numbers.h"

const Routine *routine_find(const Primitive *primitive) {
    static const Routine *const routines[] = {
        &routine_fusion,   &routine_top_k,       &routine_top_distinct,
        &routine_sort,     &routine_first_equal, &routine_kth_largest,
        &routine_cholesky, &routine_lower_solve, &routine_concatenate};
    for (size_t i = 0; i < G_N_ELEMENTS(routines); i++)
        if (routines[i]->primitive == primitive)
            return routines[i];
    return NULL;
}

const Value *job_buffer(const Job *job, int buffer) {
    const Node *node = job->node;
    int operands = node->operands.count;
    return buffer < operands ? node->operands.at[buffer] : node->results.at[buffer - operands];
}

static void divide_job(Job *job, int rank, int workers) {
    const Node *node = job->node;
    Box *part = &job->first_part;
    *part = split_box(node->split, job->rule->extents, rank, workers);
    job->part_count = dims_find(box_shape(part), 0) < 0;
    job->cut_count = count_block_cuts(node);
    for (int n = 0; n < job->cut_count; n++) {
        Cut cut = job->blocks[n].cut = nth_block_cut(node, n);
        Range *blocked = &part->at[cut.label];
        job->blocks[n].end = blocked->end;
        job->blocks[n].count = divide_up(blocked->end - blocked->start, cut.granule);
        job->part_count *= job->blocks[n].count;
        blocked->end = MIN(blocked->end, blocked->start + cut.granule);
    }
    for (int i = 0; is_cut(node->block) && i < node->results.count; i++)
        job->combining |= axis_with_label(&job->rule->results[i], node->block.label) < 0;
}

Job *job_create(Arena *arena, const Program *program, const Node *node, int rank) {
    int count = node->operands.count + node->results.count;
    Dims *strides = ARENA_ARRAY(arena, Dims, count);
    int64_t *shifts = ARENA_ARRAY(arena, int64_t, count);
    Job *job = ARENA_NEW(arena, Job);
    *job =
        (Job){.node = node, .rule = dim_rule_of(arena, node), .strides = strides, .shifts = shifts};
    for (int i = 0; i < count; i++) {
        const Value *value = job_buffer(job, i);
        Place place = value->place;
        strides[i] =
            dims_strides(value_storage(arena, value, place.space == SPACE_BLOCK, program->workers));
        View shard = layout_view(value->type, value->layout, rank, program->workers, NULL);
        // The first block begins with the box, not before it.
        for (int n = 0; place.space == SPACE_BLOCK && n < count_block_cuts(node); n++) {
            int axis = block_cut(arena, value, n).label;
            shard.first.at[axis] =
                layout_box(value->type.shape, value->layout, rank, program->workers).at[axis].start;
        }
        shifts[i] = job_offset(job, i, shard.first);
    }
    divide_job(job, rank, program->workers);
    return job;
}

bool job_starts_from_identity(const Job *job, int result) {
    const Attributes *a = job->node->attributes;
    bool may_be_idle =
        job->part_count == 0 || (a->limited && job->first_part.at[a->axis].start > 0 &&
                                 axis_with_label(&job->rule->results[result], (int)a->axis) < 0);
    return job->rule->combiners[result] != COMBINE_NONE &&
           !node_contains(job->node, &prim_scatter) &&
           (may_be_idle || node_contains(job->node, &prim_segment_reduce));
}

int64_t job_offset(const Job *job, int buffer, Dims index) {
    int64_t elements = 0;
    for (int axis = 0; axis < index.rank; axis++)
        elements += index.at[axis] * job->strides[buffer].at[axis];
    return elements * dtype_bytes(job_buffer(job, buffer)->type.dtype) - job->shifts[buffer];
}

void job_part(const Job *job, int64_t part, Box *ranges, int64_t steps[MOST_BLOCK_CUTS]) {
    ranges->rank = job->first_part.rank;
    for (int label = 0; label < ranges->rank; label++)
        ranges->at[label] = job->first_part.at[label];
    for (int n = 0; n < job->cut_count; n++) {
        bool is_last = n == job->cut_count - 1;
        steps[n] = is_last ? part : part % job->blocks[n].count;
        part = is_last ? 0 : part / job->blocks[n].count;
        Cut cut = job->blocks[n].cut;
        int64_t start = ranges->at[cut.label].start + steps[n] * cut.granule;
        ranges->at[cut.label] = (Range){start, MIN(start + cut.granule, job->blocks[n].end)};
    }
}

Box job_buffer_box(const Job *job, int buffer, const Box *ranges) {
    int operands = job->node->operands.count;
    const AxisLabels *labels =
        buffer < operands ? &job->rule->operands[buffer] : &job->rule->results[buffer - operands];
    Box box = box_whole(job_buffer(job, buffer)->type.shape);
    for (int axis = 0; axis < box.rank; axis++)
        if (labels->at[axis] != NO_LABEL)
            box.at[axis] = ranges->at[labels->at[axis]];
    return box;
}

View job_view(const Job *job, char *const *buffers, int buffer) {
    const Dims *strides = &job->strides[buffer];
    return (View){
        job_buffer(job, buffer)->type.dtype, buffers[buffer], {.rank = strides->rank}, *strides};
}

void job_for_each_row(const Job *job, const Call *call, RowVisitor visit) {
    View operand = job_view(job, call->buffers, 0);
    View result = job_view(job, call->buffers, 1);
    int last = operand.strides.rank - 1;
    Dims rows = dims_slice(box_shape(call->ranges), 0, last);
    Dims row = dims_filled(last, 0);
    Dims index = {0};
    do {
        for (int axis = 0; axis < last; axis++)
            index.at[axis] = call->ranges->at[axis].start + row.at[axis];
        visit(job, call, view_element(&operand, &index), view_element(&result, &index));
    } while (dims_advance(&row, &rows));
}
