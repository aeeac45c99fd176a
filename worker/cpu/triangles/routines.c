#include "common/primitives/primitives.h"
#include "worker/cpu/routine.h"
#include "worker/cpu/triangles/triangles.h"

enum {
    LARGEST_IN_LANES = 40, // an order
    FEWEST_IN_LANES = 8,
};

static int64_t order_of(const Job *job) {
    return operand_type(job->node, 0).shape.at[1];
}

static const Triangles *triangles_for(const Job *job) {
    return operand_type(job->node, 0).dtype == DTYPE_F32 ? &float32_triangles : &float64_triangles;
}

// The global shape decides, so that no bit depends on how the batch is divided.
static bool goes_in_lanes(const Job *job) {
    return job->node->primitive == &prim_cholesky && order_of(job) <= LARGEST_IN_LANES &&
           operand_type(job->node, 0).shape.at[0] >= FEWEST_IN_LANES;
}

static bool prepare_strip(Arena *arena G_GNUC_UNUSED, const Job *job, Prepared *prepared,
                          Error *error G_GNUC_UNUSED) {
    prepared->state = (void *)job;
    prepared->scratch_bytes = goes_in_lanes(job) ? order_of(job) * order_of(job) * LANE_BYTES
                                                 : (order_of(job) + STRIP_SPARE_ROWS) * STRIP_BYTES;
    return true;
}

static Matrix matrix_at(const Job *job, const Call *call, int buffer, Dims index, bool transposed) {
    View view = job_view(job, call->buffers, buffer);
    return (Matrix){view_element(&view, &index), view.strides.at[transposed ? 2 : 1],
                    view.strides.at[transposed ? 1 : 2]};
}

static void run_cholesky(void *job, const Call *call) {
    Range batch = call->ranges->at[0];
    int64_t order = order_of(job);
    for (int64_t i = batch.start; i < batch.end; i++) {
        Matrix x = matrix_at(job, call, 0, DIMS(i, 0, 0), false);
        Matrix lower = matrix_at(job, call, 1, DIMS(i, 0, 0), false);
        if (goes_in_lanes(job)) {
            x.row_stride = lower.row_stride = order * order;
            triangles_for(job)->factor_many(x, lower, order, batch.end - i, call->scratch);
            return;
        }
        triangles_for(job)->factor(x, lower, order, call->scratch);
    }
}

static void run_lower_solve(void *state, const Call *call) {
    const Job *job = state;
    const Range *ranges = call->ranges->at;
    bool transposed = job->node->attributes->transpose_b;
    Range systems = ranges[transposed ? 1 : 2];
    for (int64_t i = ranges[0].start; i < ranges[0].end; i++) {
        Dims first = DIMS(i, ranges[1].start, ranges[2].start);
        triangles_for(job)->solve(matrix_at(job, call, 0, DIMS(i, 0, 0), false),
                                  matrix_at(job, call, 1, first, transposed),
                                  matrix_at(job, call, 2, first, transposed), order_of(job),
                                  systems.end - systems.start, call->scratch);
    }
}

const Routine routine_cholesky = {&prim_cholesky, prepare_strip, run_cholesky};
const Routine routine_lower_solve = {&prim_lower_solve, prepare_strip, run_lower_solve};
