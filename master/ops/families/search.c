// Finding elements: the largest, or those that are true.
#include "master/ops/op.h"

#include <inttypes.h>

static Value *lower_top_k(Op *op) {
    Value *x = op_input(op, 0);
    int64_t k = op_input_int(op, 1);
    op_require_rank(op, 0, 1, MAX_RANK);
    op_require(op, k >= 0 && k <= extent_of(x, -1), "k is %" PRId64 ", but a row has %" PRId64, k,
               extent_of(x, -1));
    TopK top = build_top_k(op->b, x, k);
    op_output(op, top.values);
    op_output(op, build_convert(op->b, top.indices, op_dtype(op, "index_type")));
    return NULL;
}

// There is room for every element, and a run-time size says how many are true.
static Value *lower_where(Op *op) {
    Builder *b = op->b;
    Value *x = op_input(op, 0);
    Value *chosen = build_not_equal(b, x, build_like(b, x, 0));
    chosen = build_filled_out(b, chosen, build_like(b, chosen, 0));
    Type flat = {DTYPE_I64, DIMS(dims_product(shape_of(x)))};
    chosen = build_reshape(b, chosen, flat.shape);

    Value *ones = build_convert(b, chosen, DTYPE_I64);
    Value *row = build_subtract(b, build_scan(b, ones, 0, COMBINE_SUM, false), ones);
    row = build_select(b, chosen, row, build_int64(b, -1));
    Value *offsets =
        build_segment_reduce(b, build_iota(b, flat, 0), VALUES(row), flat.shape, COMBINE_SUM);

    Value *coordinates = build_insert_axis(b, offsets, 1);
    if (rank_of(x) != 1) {
        Value *strides = build_integers(b, DTYPE_I64, dims_strides(shape_of(x)));
        coordinates = build_binary(b, &prim_remainder, build_divide(b, coordinates, strides),
                                   build_integers(b, DTYPE_I64, shape_of(x)));
    }
    return build_sized(b, coordinates, 0, build_sum(b, ones, DIMS(0)));
}

const OpSpec search_ops[] = {
    {"TopKV2", "input k", "values indices", "index_type=int32", lower_top_k},
    {"Where", "input", "index", "", lower_where, OP_SIZED},
    {NULL},
};
