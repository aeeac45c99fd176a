// A fusion runs as a generated kernel.
#include "worker/codegen/cpu/unroll.h"
#include "worker/cpu/routine.h"

static bool prepare_fusion(Arena *arena, const Job *job, Prepared *prepared,
                           Error *error G_GNUC_UNUSED) {
    const Node *node = job->node;
    Kernel *kernel = kernel_of_fusion(arena, node, job->strides, &job->first_part, job->combining);
    kernel = unroll_short_loops(kernel, node, job->strides);
    Dims spans = dims_slice(box_shape(&job->first_part), 0, kernel->extents.rank);
    for (int loop = 0; loop < spans.rank; loop++)
        spans.at[loop] = MIN(spans.at[loop], kernel->extents.at[loop]);
    Nest nest = nest_for(kernel, spans, host_machine());
    prepared->state =
        (void *)kernel_cache_request(job->kernels, arena, cpu_kernel_source(kernel, &nest));
    prepared->scratch_bytes = nest_scratch_bytes(&nest);
    prepared->checks = kernel->checks;
    return true;
}

static void run_fusion(void *state, const Call *call) {
    KernelFunction function = (KernelFunction) * (void *const *)state;
    function(call->buffers, call->ranges->at, call->fault, call->scratch);
}

const Routine routine_fusion = {&prim_fusion, prepare_fusion, run_fusion};
