// Reading by index.
#include "master/ops/indices.h"

static Value *gather(Op *op, Value *x, int axis, int batch_axes) {
    op_require_kind(op, 1, KIND_INTEGER);
    if (!op_require_rank(op, 0, axis + 1, MAX_RANK))
        return NULL;
    Value *index = op_input(op, 1);
    for (int i = 0; i < batch_axes; i++) {
        if (extent_of(x, i) != extent_of(index, i)) { // capacities may differ where the sizes agree
            x = build_unsized(op->b, x);
            index = build_unsized(op->b, index);
        }
    }
    index = build_check_index(op->b, index, build_size(op->b, x, axis));
    return build_gather(op->b, x, index, axis, batch_axes);
}

static int batch_axes_of(Op *op) {
    int rank = rank_of(op_input(op, 1));
    int64_t count = op_int(op, "batch_dims");
    bool fits = op_require(op, count >= -rank && count <= rank,
                           "'batch_dims' must be between %d and %d", -rank, rank);
    return !fits ? 0 : (int)(count < 0 ? count + rank : count);
}

static Value *lower_gather(Op *op) {
    return gather(op, op_input(op, 0), 0, 0);
}

static Value *lower_gather_v2(Op *op) {
    Value *x = op_input(op, 0);
    return gather(op, x, op_input_axis(op, 2, rank_of(x)), batch_axes_of(op));
}

static Value *lower_resource_gather(Op *op) {
    int batch_axes = batch_axes_of(op);
    return gather(op, op_input(op, 0), batch_axes, batch_axes);
}

static Value *lower_gather_nd(Op *op) {
    Builder *b = op->b;
    op_require_rank(op, 0, 1, MAX_RANK);
    Value *x = op_input(op, 0);
    Coordinates at = op_input_coordinates(op, 1, &x);
    Value *found = build_gather_at(b, x, at.along, 0, 0);
    if (!at.inside)
        return found;
    Value *inside =
        build_broadcast(b, at.inside, shape_of(found), dims_sequence(0, rank_of(at.inside)));
    return build_select(b, inside, found, build_like(b, x, 0));
}

static Value *lower_one_hot(Op *op) {
    Builder *b = op->b;
    Value *indices = build_convert(b, op_input(op, 0), DTYPE_I64);
    int64_t depth = op_input_int(op, 1);
    int axis = op_axis(op, op_int(op, "axis"), rank_of(indices) + 1);
    op_require(op, depth >= 0, "'depth' cannot be negative");
    op_require_rank(op, 2, 0, 0);
    op_require_rank(op, 3, 0, 0);
    Dims along = dims_filled(rank_of(indices) + 1 - axis, 1);
    along.at[0] = depth;
    Value *classes = build_iota(b, (Type){DTYPE_I64, along}, 0);
    Value *hot = build_equal(b, build_insert_axis(b, indices, axis), classes);
    return build_select(b, hot, op_input(op, 2), op_input(op, 3));
}

const OpSpec gather_ops[] = {
    {"Gather", "params indices", "output", "", lower_gather, OP_SIZED},
    {"GatherNd", "params indices", "output", "bad_indices_policy=", lower_gather_nd, OP_SIZED},
    {"GatherV2", "params indices axis", "output", "batch_dims=0", lower_gather_v2, OP_SIZED},
    {"OneHot", "indices depth on_value off_value", "output", "axis=-1", lower_one_hot, OP_SIZED},
    {"ResourceGather", "resource indices", "output", "batch_dims=0", lower_resource_gather,
     OP_SIZED},
    {"ResourceGatherNd", "resource indices", "output", "bad_indices_policy=", lower_gather_nd,
     OP_SIZED},
    {NULL},
};
