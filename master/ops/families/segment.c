// Reductions of the rows that share a segment id.
#include "master/ops/indices.h"
#include "master/ops/maths.h"
#include "master/ops/ordering.h"
#include "master/ops/sized_shapes.h"

#include <inttypes.h>

// Variants beyond the combiners: sums that are divided by the number of rows, or by its root.
enum {
    AVERAGE = COMBINER_COUNT,
    ROOT_AVERAGE,
};

static int64_t input_count(Op *op, int input) {
    int64_t count = op_input_int(op, input);
    return op_require(op, count >= 0, "%s cannot be negative", op_input_name(op, input)) ? count
                                                                                         : 0;
}

// A vector, spread over x's other axes.
static Value *for_each_row(Builder *b, Value *vector, const Value *x) {
    return build_broadcast(b, vector, shape_of(x), DIMS(0));
}

static Value *reduce_rows(Builder *b, Value *data, Value *ids, int64_t count, Combiner combiner) {
    if (!dims_equal(dims_slice(shape_of(data), 0, rank_of(ids)), shape_of(ids))) {
        data = build_unsized(b, data);
        ids = build_unsized(b, ids);
    }
    if (!dims_equal(dims_slice(shape_of(data), 0, rank_of(ids)), shape_of(ids)))
        return build_failure(b, ERROR_INVALID, "the data's shape, %s, must begin with the ids', %s",
                             dims_text(shape_of(data)).text, dims_text(shape_of(ids)).text);
    Dims shape = dims_join(DIMS(count), dims_slice(shape_of(data), rank_of(ids), MAX_RANK));
    return build_segment_reduce(b, data, VALUES(ids), shape, combiner);
}

static Value *largest_finite(Builder *b, DType dtype) {
    Value *bits = build_float_bits(b, build_scalar(b, dtype, scalar_highest(dtype)));
    return build_bitcast(b, build_plus(b, bits, -1), dtype);
}

// Rows with a negative id are left out. Maxima and minima start from the finite end of the order.
static Value *lower_unsorted_segment(Op *op) {
    Builder *b = op->b;
    Value *data = op_input(op, 0), *ids = op_input(op, 1);
    Combiner combiner = (Combiner)op->spec->variant;
    op_require_kind(op, 1, KIND_INTEGER);
    // As when repeated indices are merged: no more segments than rows, so no more room than the
    // data.
    SizedShape given;
    bool is_sized = find_sized_shape(b, op_input(op, 2), 0, &given) && given.capacity.rank == 1 &&
                    given.capacity.at[0] <= dims_product(shape_of(ids));
    int64_t count = is_sized ? given.capacity.at[0] : input_count(op, 2);
    Value *size = is_sized ? given.sizes[0] : build_int64(b, count);
    Value *ok = build_less(b, build_convert(b, ids, DTYPE_I64), size);
    ids = is_sized
              ? build_check(b, ok, ids, "segment id {} is not below num_segments")
              : build_check(b, ok, ids, "segment id {} is not below num_segments, %" PRId64, count);
    Value *result = reduce_rows(b, data, ids, count, combiner);
    result = is_sized ? build_sized(b, result, 0, size) : result;
    if (!is_kind(result, KIND_FLOAT) || (combiner != COMBINE_MAX && combiner != COMBINE_MIN))
        return result;
    Value *largest = largest_finite(b, dtype_of(result));
    return combiner == COMBINE_MIN ? build_minimum(b, result, largest)
                                   : build_maximum(b, result, build_negate(b, largest));
}

static Value *input_vector(Op *op, int input) {
    op_require_rank(op, input, 1, 1);
    op_require_kind(op, input, KIND_INTEGER);
    return build_convert(op->b, op_input(op, input), DTYPE_I64);
}

// What each segment's sum is divided by, which is 1 for an empty one.
static Value *divisors_of(Op *op, Value *ids, int64_t count, DType dtype) {
    Builder *b = op->b;
    Value *rows = build_at_least(b, build_occurrences(b, ids, count, DTYPE_I64), 1);
    rows = build_convert(b, rows, dtype);
    return op->spec->variant == ROOT_AVERAGE ? build_root(b, rows) : rows;
}

// The ids must ascend. Empty segments are 1 for a product, and otherwise 0.
static Value *reduce_sorted(Op *op, Value *data, Value *ids, int64_t count) {
    Builder *b = op->b;
    Value *earlier = build_plus(b, build_range(b, extent_of(ids, 0)), -1);
    ids = build_check(b, build_less_equal(b, build_gather(b, ids, earlier, 0, 0), ids), ids,
                      "segment id {} follows a larger one");
    ids = build_check_index(b, ids, build_int64(b, count));
    int variant = op->spec->variant;
    if (variant >= AVERAGE) {
        Value *sum = reduce_rows(b, build_widened(b, data), ids, count, COMBINE_SUM);
        Value *divisors = for_each_row(b, divisors_of(op, ids, count, dtype_of(sum)), sum);
        return build_convert(b, build_divide(b, sum, divisors), dtype_of(data));
    }
    Value *result = reduce_rows(b, data, ids, count, (Combiner)variant);
    if (variant != COMBINE_MAX && variant != COMBINE_MIN)
        return result;
    Value *is_empty = build_is(b, build_occurrences(b, ids, count, DTYPE_I64), 0);
    return build_override(b, for_each_row(b, is_empty, result), 0, result);
}

static Value *lower_segment(Op *op) {
    Value *ids = input_vector(op, 1);
    return reduce_sorted(op, op_input(op, 0), ids, op_index_span(op, ids, "the last segment id"));
}

static Value *checked_rows(Op *op, Value *index) {
    op_require_rank(op, 0, 1, MAX_RANK);
    Value *data = op_input(op, 0);
    index = build_check_index(op->b, index, build_size(op->b, data, 0));
    return build_gather(op->b, data, index, 0, 0);
}

static Value *lower_sparse_segment(Op *op) {
    Value *rows = checked_rows(op, input_vector(op, 1)), *ids = input_vector(op, 2);
    int64_t count =
        op->inputs.count > 3 ? input_count(op, 3) : op_index_span(op, ids, "the last segment id");
    return reduce_sorted(op, rows, ids, count);
}

// Gives the distinct indices in ascending order, and replaces each index by its place among them.
static Value *renumber(Builder *b, Value **indices) {
    Value *order = build_sort_order(b, *indices), *sorted = build_gather(b, *indices, order, 0, 0);
    Value *place = build_range(b, extent_of(order, 0));
    Value *changes =
        build_not_equal(b, sorted, build_gather(b, sorted, build_plus(b, place, -1), 0, 0));
    Value *numbers = build_scan(b, build_convert(b, changes, DTYPE_I64), 0, COMBINE_SUM, false);
    *indices = build_segment_reduce(b, numbers, VALUES(order), shape_of(order), COMBINE_SUM);
    return build_gather(b, sorted,
                        build_true_positions(b, build_or(b, changes, build_is(b, place, 0))), 0, 0);
}

// With two outputs, only the rows that an index names are given, and those indices.
static Value *lower_sparse_segment_gradient(Op *op) {
    Builder *b = op->b;
    Value *gradient = op_input(op, 0), *ids = input_vector(op, 2);
    Value *rows = build_widened(b, checked_rows(op, ids));
    if (op->spec->variant >= AVERAGE) {
        Value *divisors = divisors_of(op, ids, extent_of(gradient, 0), dtype_of(rows));
        rows = build_divide(b, rows, for_each_row(b, build_gather(b, divisors, ids, 0, 0), rows));
    }
    int64_t count = input_count(op, 3);
    Value *indices = build_check_index(b, input_vector(op, 1), build_int64(b, count));
    Value *distinct = op_output_count(op) == 2 ? renumber(b, &indices) : NULL;
    Value *sums =
        reduce_rows(b, rows, indices, distinct ? extent_of(distinct, 0) : count, COMBINE_SUM);
    sums = build_convert(b, sums, dtype_of(gradient));
    if (!distinct)
        return sums;
    op_output(op, build_sized(b, sums, 0, build_size(b, distinct, 0)));
    op_output(op, build_convert(b, distinct, dtype_of(op_input(op, 1))));
    return NULL;
}

#define SORTED "data segment_ids", "output", "", lower_segment, OP_SIZED
#define UNSORTED "data segment_ids num_segments", "output", "", lower_unsorted_segment, OP_SIZED

#define SPARSE(name, how)                                                                          \
    {name,                                                                                         \
     "data indices segment_ids",                                                                   \
     "output",                                                                                     \
     "",                                                                                           \
     lower_sparse_segment,                                                                         \
     OP_SIZED,                                                                                     \
     .variant = (how)},                                                                            \
        {name "WithNumSegments",                                                                   \
         "data indices segment_ids num_segments",                                                  \
         "output",                                                                                 \
         "",                                                                                       \
         lower_sparse_segment,                                                                     \
         OP_SIZED,                                                                                 \
         .variant = (how)},                                                                        \
        {name "Grad", "grad indices segment_ids output_dim0", "output",                            \
         "",          lower_sparse_segment_gradient,          .variant = (how)},                   \
    {                                                                                              \
        name "GradV2", "grad indices segment_ids dense_output_dim0",                               \
            "output sorted_unique_indices", "", lower_sparse_segment_gradient, .variant = (how)    \
    }

const OpSpec segment_ops[] = {
    {"SegmentMax", SORTED, .variant = COMBINE_MAX},
    {"SegmentMaxV2", UNSORTED, .variant = COMBINE_MAX},
    {"SegmentMean", SORTED, .variant = AVERAGE},
    {"SegmentMin", SORTED, .variant = COMBINE_MIN},
    {"SegmentMinV2", UNSORTED, .variant = COMBINE_MIN},
    {"SegmentProd", SORTED, .variant = COMBINE_PRODUCT},
    {"SegmentProdV2", UNSORTED, .variant = COMBINE_PRODUCT},
    {"SegmentSum", SORTED, .variant = COMBINE_SUM},
    {"SegmentSumV2", UNSORTED, .variant = COMBINE_SUM},
    SPARSE("SparseSegmentMean", AVERAGE),
    SPARSE("SparseSegmentSqrtN", ROOT_AVERAGE),
    SPARSE("SparseSegmentSum", COMBINE_SUM),
    {"UnsortedSegmentMax", UNSORTED, .variant = COMBINE_MAX},
    {"UnsortedSegmentMin", UNSORTED, .variant = COMBINE_MIN},
    {"UnsortedSegmentProd", UNSORTED, .variant = COMBINE_PRODUCT},
    {"UnsortedSegmentSum", UNSORTED, .variant = COMBINE_SUM},
    {NULL},
};
