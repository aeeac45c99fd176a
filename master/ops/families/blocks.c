// Moving blocks of an image's positions into its batch or its channels, and back.
#include "master/ops/op.h"
#include "master/ops/spatial.h"

#include <inttypes.h>

// The block, with an entry for each axis after the batch that it covers.
static Dims block_of(Op *op, bool is_square) {
    Dims block;
    if (is_square) {
        block = dims_filled(2, op_int(op, "block_size"));
        op_require_rank(op, 0, 4, 4);
        op_require(op, block.at[0] >= 2, "'block_size' must be at least 2");
    } else {
        op_require_rank(op, 1, 1, 1);
        block = op_input_shape(op, 1);
        op_require_rank(op, 0, block.rank + 1, MAX_RANK);
    }
    Error invalid;
    op_require(op, type_check((Type){DTYPE_U8, block}, &invalid) && dims_product(block) > 0,
               "a block cannot be %s", dims_text(block).text);
    return block;
}

static int64_t divided(Op *op, int64_t size, int64_t parts) {
    op_require(op, size % parts == 0,
               "a size of %" PRId64 " is not a multiple of the block's %" PRId64, size, parts);
    return size / parts;
}

// A tensor as [batch, outer0, block0, outer1, block1, ..., rest], and the order of those axes once
// the blocks have moved.
typedef struct {
    Dims shape;
    Dims order;
} Tiling;

static Tiling tiling_of(int64_t batch, Dims outer, Dims block, int64_t rest, bool into_batch) {
    Dims shape = DIMS(batch), kept = DIMS(0), moved = NO_DIMS;
    for (int i = 0; i < block.rank; i++) {
        shape = dims_join(shape, DIMS(outer.at[i], block.at[i]));
        dims_append(&kept, 1 + 2 * i);
        dims_append(&moved, 2 + 2 * i);
    }
    Dims order = into_batch ? dims_join(moved, kept) : dims_join(kept, moved);
    return (Tiling){dims_join(shape, DIMS(rest)), dims_join(order, DIMS(shape.rank))};
}

static Value *from_space(Op *op, Value *x, Dims block, bool into_batch) {
    Dims outer = block, rest = dims_slice(shape_of(x), block.rank + 1, MAX_RANK);
    for (int i = 0; i < block.rank; i++)
        outer.at[i] = divided(op, extent_of(x, 1 + i), block.at[i]);
    Tiling tiling = tiling_of(extent_of(x, 0), outer, block, dims_product(rest), into_batch);
    Dims shape = dims_join(dims_join(DIMS(extent_of(x, 0)), outer), rest);
    x = build_transpose(op->b, build_reshape(op->b, x, tiling.shape), tiling.order);
    if (op->b->failed)
        return x;
    shape.at[into_batch ? 0 : shape.rank - 1] *= dims_product(block);
    return build_reshape(op->b, x, shape);
}

static Value *to_space(Op *op, Value *x, Dims block, bool from_batch) {
    Dims shape = shape_of(x);
    int64_t *source = &shape.at[from_batch ? 0 : shape.rank - 1];
    *source = divided(op, *source, dims_product(block));
    Dims rest = dims_slice(shape, block.rank + 1, MAX_RANK);
    Tiling tiling = tiling_of(shape.at[0], dims_slice(shape, 1, block.rank + 1), block,
                              dims_product(rest), from_batch);
    if (dims_overfull(tiling.shape))
        return build_reshape(op->b, x, tiling.shape); // which refuses it
    Dims inverse = tiling.order;
    for (int i = 0; i < inverse.rank; i++)
        inverse.at[tiling.order.at[i]] = i;
    x = build_reshape(op->b, x, dims_pick(tiling.shape, tiling.order));
    for (int i = 0; !op->b->failed && i < block.rank; i++)
        shape.at[1 + i] *= block.at[i];
    return build_reshape(op->b, build_transpose(op->b, x, inverse), shape);
}

// The last input's pairs, as paddings of every axis.
static Paddings margins_of(Op *op, int covered, int rank) {
    Paddings given = op_input_paddings(op, -1, covered);
    Dims rest = dims_filled(rank - covered - 1, 0);
    return (Paddings){dims_join(dims_join(DIMS(0), given.low), rest),
                      dims_join(dims_join(DIMS(0), given.high), rest)};
}

static Value *lower_space_to_batch(Op *op) {
    Value *x = op_input(op, 0);
    Dims block = block_of(op, op->inputs.count == 2);
    Paddings margins = margins_of(op, block.rank, rank_of(x));
    x = build_pad(op->b, x, build_like(op->b, x, 0), margins.low, margins.high);
    return op->b->failed ? NULL : from_space(op, x, block, true);
}

static Value *lower_batch_to_space(Op *op) {
    Value *x = op_input(op, 0);
    Dims block = block_of(op, op->inputs.count == 2);
    Paddings margins = margins_of(op, block.rank, rank_of(x));
    if (op->b->failed)
        return NULL;
    x = to_space(op, x, block, true);
    Dims shape = shape_of(x);
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.at[axis] -= margins.low.at[axis] + margins.high.at[axis];
        op_require(op, shape.at[axis] >= 0, "the crops are larger than axis %d", axis);
    }
    return build_slice(op->b, x, margins.low, dims_filled(shape.rank, 1), shape);
}

static Value *lower_depth(Op *op) {
    Dims block = block_of(op, true);
    Value *x = op_to_channels_last(op, op_input(op, 0));
    if (op->b->failed)
        return NULL;
    return op_from_channels_last(op,
                                 (op->spec->variant ? to_space : from_space)(op, x, block, false));
}

#define DEPTH "input", "output", "block_size data_format=NHWC", lower_depth

const OpSpec blocks_ops[] = {
    {"BatchToSpace", "input crops", "output", "block_size", lower_batch_to_space},
    {"BatchToSpaceND", "input block_shape crops", "output", "", lower_batch_to_space},
    {"DepthToSpace", DEPTH, .variant = true},
    {"SpaceToBatch", "input paddings", "output", "block_size", lower_space_to_batch},
    {"SpaceToBatchND", "input block_shape paddings", "output", "", lower_space_to_batch},
    {"SpaceToDepth", DEPTH},
    {NULL},
};
