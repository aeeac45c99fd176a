#include "master/ops/indices.h"

#include "master/ops/maths.h"

#include <inttypes.h>

Value *build_range(Builder *b, int64_t count) {
    return build_iota(b, (Type){DTYPE_I64, DIMS(count)}, 0);
}

Value *build_count_before(Builder *b, Value *chosen) {
    Value *ones = build_convert(b, chosen, DTYPE_I64);
    return build_subtract(b, build_scan(b, ones, 0, COMBINE_SUM, false), ones);
}

Value *build_true_positions(Builder *b, Value *chosen) {
    chosen = build_filled_out(b, chosen, build_like(b, chosen, 0));
    Value *row = build_select(b, chosen, build_count_before(b, chosen), build_int64(b, -1));
    Value *positions = build_segment_reduce(b, build_range(b, extent_of(chosen, 0)), VALUES(row),
                                            shape_of(chosen), COMBINE_SUM);
    return build_sized(b, positions, 0, build_sum(b, build_convert(b, chosen, DTYPE_I64), DIMS(0)));
}

Value *build_occurrences(Builder *b, Value *indices, int64_t size, DType dtype) {
    Value *ones = build_full(b, (Type){dtype, shape_of(indices)}, 1);
    return build_segment_reduce(b, ones, VALUES(indices), DIMS(size), COMBINE_SUM);
}

Value *build_coordinates(Builder *b, Value *offsets, Value *shape) {
    Value *strides = build_divide(b, build_scan(b, shape, 0, COMBINE_PRODUCT, true), shape);
    Value *steps = build_divide(b, build_insert_axis(b, offsets, rank_of(offsets)), strides);
    return build_binary(b, &prim_remainder, steps, shape);
}

Value *build_merged_front(Builder *b, Value *x, int count) {
    if (count == 1)
        return x;
    x = build_unsized(b, x);
    Dims front = DIMS(dims_product(dims_slice(shape_of(x), 0, count)));
    return build_reshape(b, x, dims_join(front, dims_slice(shape_of(x), count, MAX_RANK)));
}

int64_t op_index_span(Op *op, Value *indices, const char *role) {
    Builder *b = op->b;
    Value *largest = build_reduce(b, indices, dims_sequence(0, rank_of(indices)), COMBINE_MAX);
    const Tensor *known = build_known(b, largest, role);
    int64_t last = known ? MAX(tensor_get_integer(known, 0), -1) : -1;
    return op_require(op, last < MAX_TENSOR_BYTES, "index %" PRId64 " is too large", last)
               ? last + 1
               : 0;
}

static bool ignores_bad_indices(Op *op) {
    const char *name = "bad_indices_policy";
    return op_has(op, name) && op_text(op, name)[0] &&
           op_choice(op, name, "IGNORE ERROR DEFAULT") == 0;
}

Coordinates op_input_coordinates(Op *op, int input, Value **x) {
    Builder *b = op->b;
    op_require_kind(op, input, KIND_INTEGER);
    op_require_rank(op, input, 1, MAX_RANK);
    Value *indices = build_convert(b, op_input(op, input), DTYPE_I64);
    int last = rank_of(indices) - 1;
    if (axis_is_sized(indices, last))
        indices = build_unsized(b, indices);
    int64_t depth = extent_of(indices, last);
    op_require(op, depth <= rank_of(*x), "%s has %" PRId64 " coordinates for %d axes",
               op_input_name(op, input), depth, rank_of(*x));
    if (depth == 0) {
        indices = build_reduce_keeping(b, indices, DIMS(last), COMBINE_SUM);
        *x = build_insert_axis(b, *x, 0);
    }
    Coordinates result = {0};
    if (ignores_bad_indices(op))
        result.inside = build_real(b, DTYPE_BOOL, true);
    for (int axis = 0; !b->failed && axis < MAX(depth, 1); axis++) {
        Value *index = build_take(b, indices, last, axis), *size = build_size(b, *x, axis);
        if (result.inside)
            result.inside =
                build_and(b, result.inside,
                          build_and(b, build_above(b, index, -1), build_less(b, index, size)));
        else
            index = build_check_index(b, index, size);
        LIST_PUSH(op->arena, &result.along, index);
    }
    return result;
}
