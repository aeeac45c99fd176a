// Running totals along an axis.
#include "common/ir/reducers.h"
#include "master/ops/maths.h"

#include <math.h>

// Beyond a run-time size lies the identity, so a scan may run over the whole capacity.
static Value *scan(Op *op, Value *sized, Reducer reducer) {
    Builder *b = op->b;
    op_require_rank(op, 1, 0, 0);
    int axis = op_input_axis(op, 1, rank_of(sized));
    bool reverse = op_flag(op, "reverse");
    Value *x = build_filled_out(b, sized, reducer.identity);
    int64_t extent = extent_of(x, axis);
    if (op_flag(op, "exclusive") && extent > 0) {
        Dims low = dims_filled(rank_of(x), 0), high = low;
        (reverse ? &high : &low)->at[axis] = 1;
        x = build_slice_axis(b, x, axis, reverse, extent - !reverse);
        x = build_pad(b, x, reducer.identity, low, high);
    }
    return build_broadcast_like(b, build_scan_with(b, x, axis, reducer, reverse), sized);
}

static Value *lower_scan(Op *op) {
    op_require_kind(op, 0, KIND_NUMBER);
    Value *x = op_input(op, 0);
    Combiner combiner = (Combiner)op->spec->variant;
    return scan(op, x,
                (Reducer){combiner, .identity = build_like(op->b, x, combiner == COMBINE_PRODUCT)});
}

// Equal infinities have no difference, and their sum is that infinity.
static Value *log_add_exp(Builder *b, Value *x, Value *y, void *context G_GNUC_UNUSED) {
    Value *larger = build_maximum(b, x, y);
    Value *gap = build_subtract(b, build_minimum(b, x, y), larger);
    gap = build_override(b, build_equal(b, x, y), 0, gap);
    return build_add(b, larger, build_unary(b, &prim_softplus, gap));
}

static Value *lower_log_sum_exp(Op *op) {
    Builder *b = op->b;
    op_require_kind(op, 0, KIND_FLOAT);
    Value *x = build_widened(b, op_input(op, 0));
    Reducer reducer = {.formula = log_add_exp, .identity = build_like(b, x, -INFINITY)};
    return build_convert(b, scan(op, x, reducer), dtype_of(op_input(op, 0)));
}

#define SCAN "x axis", "out", "exclusive=false reverse=false"

const OpSpec scan_ops[] = {
    {"Cumprod", SCAN, lower_scan, OP_SIZED, .variant = COMBINE_PRODUCT},
    {"Cumsum", SCAN, lower_scan, OP_SIZED, .variant = COMBINE_SUM},
    {"CumulativeLogsumexp", SCAN, lower_log_sum_exp, OP_SIZED},
    {NULL},
};
