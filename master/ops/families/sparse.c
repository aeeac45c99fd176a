// Sparse tensors, which are a row of coordinates for each value, where they meet dense ones.
#include "master/ops/indices.h"
#include "master/ops/maths.h"

// Each index, checked, as int64[count].
static Values checked_coordinates(Op *op, Value *indices, int64_t count, Dims shape) {
    Builder *b = op->b;
    op_require(
        op,
        is_kind(indices, KIND_INTEGER) && dims_equal(shape_of(indices), DIMS(count, shape.rank)),
        "the indices must be integers, with a row for each value and a column for each axis");
    Values along = NO_VALUES;
    for (int axis = 0; axis < shape.rank; axis++) {
        Value *index = build_convert(b, build_take(b, indices, 1, axis), DTYPE_I64);
        LIST_PUSH(op->arena, &along, build_check_index(b, index, build_int64(b, shape.at[axis])));
    }
    return along;
}

static Value *lower_sparse_to_dense(Op *op) {
    Builder *b = op->b;
    op_require_rank(op, 0, 0, 2);
    op_require_rank(op, 1, 1, 1);
    op_require_rank(op, 2, 0, 1);
    op_require_rank(op, 3, 0, 0);
    Value *indices = op_input(op, 0), *values = op_input(op, 2);
    Dims shape = op_input_shape(op, 1), count = DIMS(extent_of(indices, 0));
    op_require(op, rank_of(values) == 0 || dims_equal(shape_of(values), count),
               "there must be one value, or one for each index");
    if (rank_of(indices) < 2)
        indices = build_reshape(b, indices, DIMS(count.at[0], 1));
    Values along = checked_coordinates(op, indices, count.at[0], shape);
    Value *offset = build_full(b, (Type){DTYPE_I64, count}, 0);
    for (int axis = 0; axis < shape.rank; axis++)
        offset = build_add(b, build_times(b, offset, (double)shape.at[axis]), along.at[axis]);
    if (op_flag(op, "validate_indices")) {
        Value *row = build_range(b, count.at[0]);
        Value *earlier = build_gather(b, offset, build_plus(b, row, -1), 0, 0);
        build_assert(b, build_or(b, build_is(b, row, 0), build_less(b, earlier, offset)),
                     "the indices must ascend, without repeats");
    }
    Value *dense = build_broadcast_to(b, op_input(op, 3), DIMS(dims_product(shape)));
    dense =
        build_scatter(b, dense, build_broadcast_to(b, values, count), VALUES(offset), COMBINE_NONE);
    return build_reshape(b, dense, shape);
}

static Value *lower_sparse_dense_product(Op *op) {
    Builder *b = op->b;
    op_require_rank(op, 1, 1, 1);
    op_require_rank(op, 3, 2, 2);
    Value *values = op_input(op, 1), *dense = op_input(op, 3);
    Dims shape = op_input_dims(op, 2);
    int row = op_flag(op, "adjoint_a"), summed = 1 - row;
    if (op_flag(op, "adjoint_b"))
        dense = build_conjugate(b, build_transpose(b, dense, DIMS(1, 0)));
    op_require(op, shape.rank == 2 && shape.at[summed] == extent_of(dense, 0),
               "a sparse matrix of %s does not fit the dense one", dims_text(shape).text);
    Values along = checked_coordinates(op, op_input(op, 0), extent_of(values, 0), shape);
    if (b->failed || along.count != 2)
        return NULL;
    Value *factors =
        build_insert_axis(b, build_widened(b, row ? build_conjugate(b, values) : values), 1);
    Value *terms = build_multiply(b, factors,
                                  build_widened(b, build_gather(b, dense, along.at[summed], 0, 0)));
    Value *sums = build_segment_reduce(b, terms, VALUES(along.at[row]),
                                       DIMS(shape.at[row], extent_of(dense, 1)), COMBINE_SUM);
    return build_convert(b, sums, dtype_of(values));
}

const OpSpec sparse_ops[] = {
    {"SparseTensorDenseMatMul", "a_indices a_values a_shape b", "product",
     "adjoint_a=false adjoint_b=false", lower_sparse_dense_product},
    {"SparseToDense", "sparse_indices output_shape sparse_values default_value", "dense",
     "validate_indices=true", lower_sparse_to_dense},
    {NULL},
};
