#include "common/primitives/primitives.h"
#include "worker/cpu/routine.h"
#include "worker/cpu/triangles/triangles.h"

enum {
    LARGEST_IN_LANES = 40, // an order
    FEWEST_IN_LANES = 8,
    MOST_SYSTEMS_IN_LANES = 12, // of one matrix; more fill a vector by themselves
};

static int64_t order_of(const Job *job) {
    return operand_type(job->node, 0).shape.at[1];
}

static const Triangles *triangles_for(const Job *job) {
    return operand_type(job->node, 0).dtype == DTYPE_F32 ? &float32_triangles : &float64_triangles;
}

static int systems_axis(const Job *job) {
    return job->node->attributes->transpose_b ? 1 : 2;
}

// Of one matrix. There are none to a factor.
static int64_t count_systems(const Job *job) {
    return job->node->primitive == &prim_cholesky
               ? 0
               : operand_type(job->node, 1).shape.at[systems_axis(job)];
}

// The global shape decides, so that no bit depends on how the batch is divided.
static bool goes_in_lanes(const Job *job) {
    return order_of(job) <= LARGEST_IN_LANES && count_systems(job) <= MOST_SYSTEMS_IN_LANES &&
           operand_type(job->node, 0).shape.at[0] >= FEWEST_IN_LANES;
}

static bool prepare_strip(Arena *arena G_GNUC_UNUSED, const Job *job, Prepared *prepared,
                          Error *error G_GNUC_UNUSED) {
    int64_t order = order_of(job);
    prepared->state = (void *)job;
    prepared->scratch_bytes =
        MAX((order + STRIP_SPARE_ROWS) * STRIP_BYTES,
            goes_in_lanes(job) ? order * (order + count_systems(job)) * LANE_BYTES : 0);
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

// Whether the systems at hand are all that lie between one matrix and the next.
static bool is_dense(const Job *job, const Call *call, int buffer, int64_t systems) {
    return job_view(job, call->buffers, buffer).strides.at[0] == order_of(job) * systems;
}

static void run_lower_solve(void *state, const Call *call) {
    const Job *job = state;
    const Range *ranges = call->ranges->at;
    bool transposed = job->node->attributes->transpose_b;
    int64_t systems = ranges[systems_axis(job)].end - ranges[systems_axis(job)].start;
    bool in_lanes =
        goes_in_lanes(job) && is_dense(job, call, 1, systems) && is_dense(job, call, 2, systems);
    for (int64_t i = ranges[0].start; i < ranges[0].end; i++) {
        Dims first = DIMS(i, ranges[1].start, ranges[2].start);
        Matrix lower = matrix_at(job, call, 0, DIMS(i, 0, 0), false);
        Matrix right = matrix_at(job, call, 1, first, transposed);
        Matrix x = matrix_at(job, call, 2, first, transposed);
        if (in_lanes) {
            triangles_for(job)->solve_many(lower, right, x, order_of(job), systems,
                                           ranges[0].end - i, call->scratch);
            return;
        }
        triangles_for(job)->solve(lower, right, x, order_of(job), systems, call->scratch);
    }
}

const Routine routine_cholesky = {&prim_cholesky, prepare_strip, run_cholesky};
const Routine routine_lower_solve = {&prim_lower_solve, prepare_strip, run_lower_solve};
