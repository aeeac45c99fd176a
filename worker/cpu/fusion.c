// A fusion runs as a generated kernel.
#include "worker/codegen/cpu/unroll.h"
#include "worker/cpu/routine.h"

enum {
    MOST_CACHED_BYTES = 24 << 20 // of one result, on one worker
};

typedef struct {
    void *const *function;
    int limited_loop;
} Fusion;

static bool is_read_in_stage(const Job *job, const Value *result) {
    for (int n = 0; is_cut(job->node->block) && n < job->region->nodes.count; n++) {
        const Node *node = job->region->nodes.at[n];
        for (int i = 0; i < node->operands.count; i++)
            if (node->operands.at[i] == result)
                return true;
    }
    return false;
}

static bool overwrites_operand(const Node *node, const Value *result) {
    for (int i = 0; i < node->operands.count; i++) {
        Place place = node->operands.at[i]->place;
        if (place.space == result->place.space && place.offset == result->place.offset)
            return true;
    }
    return false;
}

// An ordinary store first reads the line that it writes to, which is wasted if no cache will hold
// the result until it is wanted. A scatter or a segment sum may come back to a line at once.
static uint64_t choose_streamed(const Job *job, const Kernel *kernel, int64_t points) {
    uint64_t streamed = 0;
    for (int s = 0; s < kernel->stores.count; s++) {
        const Store *store = &kernel->stores.at[s];
        const Value *result = job_buffer(job, store->buffer);
        if (store->buffer < MOST_STREAMED && store_is_plain(store) &&
            points * dtype_bytes(result->type.dtype) > MOST_CACHED_BYTES &&
            !overwrites_operand(job->node, result) && !is_read_in_stage(job, result))
            streamed |= UINT64_C(1) << store->buffer;
    }
    return streamed;
}

static bool prepare_fusion(Arena *arena, const Job *job, Prepared *prepared,
                           Error *error G_GNUC_UNUSED) {
    const Node *node = job->node;
    Kernel *kernel = kernel_of_fusion(arena, node, job->strides, &job->first_part, job->combining);
    kernel = unroll_short_loops(kernel, node, job->strides);
    Dims spans = dims_slice(box_shape(&job->first_part), 0, kernel->extents.rank);
    for (int loop = 0; loop < spans.rank; loop++)
        spans.at[loop] = MIN(spans.at[loop], kernel->extents.at[loop]);
    Nest nest = nest_for(kernel, spans, host_machine());
    if (!kernel->accumulating && nest.row_loop == NO_LOOP)
        nest.streamed = choose_streamed(job, kernel, dims_product(spans) * job->part_count);
    Fusion fusion = {kernel_cache_request(job->kernels, arena, cpu_kernel_source(kernel, &nest)),
                     node->attributes->limited ? (int)node->attributes->axis : NO_LOOP};
    prepared->state = arena_copy(arena, &fusion, sizeof fusion);
    prepared->scratch_bytes = nest_scratch_bytes(&nest);
    prepared->checks = kernel->checks;
    return true;
}

static void run_fusion(void *state, const Call *call) {
    const Fusion *fusion = state;
    const Range *ranges = call->ranges->at;
    Box limited;
    if (fusion->limited_loop != NO_LOOP) {
        limited = *call->ranges;
        ranges = limited.at;
        Range *range = &limited.at[fusion->limited_loop];
        range->end = MIN(range->end, MAX(*(const int64_t *)call->buffers[0], 1));
        if (range->end <= range->start)
            return;
    }
    ((KernelFunction)*fusion->function)(call->buffers, ranges, call->fault, call->scratch);
}

const Routine routine_fusion = {&prim_fusion, prepare_fusion, run_fusion};
