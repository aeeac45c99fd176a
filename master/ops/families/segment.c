// Reductions of the rows that share a segment id.
#include "master/ops/op.h"

// Rows with a negative id are left out.
static Value *lower_unsorted_segment(Op *op) {
    Builder *b = op->b;
    Value *data = op_input(op, 0), *ids = op_input(op, 1);
    int64_t count = op_input_int(op, 2);
    op_require_kind(op, 1, KIND_INTEGER);
    op_require(op, count >= 0, "'num_segments' cannot be negative");
    Value *ok = build_less(b, build_convert(b, ids, DTYPE_I64), build_int64(b, count));
    ids =
        build_check(b, ok, ids, "segment id {} is not below num_segments, %lld", (long long)count);
    Dims shape = dims_join(DIMS(count), dims_slice(shape_of(data), rank_of(ids), rank_of(data)));
    return build_segment_reduce(b, data, VALUES(ids), shape, (Combiner)op->spec->variant);
}

#define UNSORTED "data segment_ids num_segments", "output", "", lower_unsorted_segment, OP_SIZED

const OpSpec segment_ops[] = {
    {"UnsortedSegmentSum", UNSORTED, .variant = COMBINE_SUM},
    {NULL},
};
