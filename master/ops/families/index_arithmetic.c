// Arithmetic on shapes, offsets and permutations, which is mostly the work of gradients.
#include "master/ops/indices.h"
#include "master/ops/maths.h"
#include "master/ops/sized_shapes.h"

typedef struct {
    Dims x; // each with ones in front, up to the common rank
    Dims y;
    Dims common;
} Broadcast;

static Broadcast broadcast_of(Op *op, Dims x, Dims y) {
    op_require_rank(op, 0, 1, 1);
    op_require_rank(op, 1, 1, 1);
    Broadcast both = {dims_join(dims_filled(y.rank - x.rank, 1), x),
                      dims_join(dims_filled(x.rank - y.rank, 1), y)};
    for (int axis = 0; axis < both.x.rank; axis++) {
        int64_t left = both.x.at[axis], right = both.y.at[axis];
        op_require(op, left == right || left == 1 || right == 1,
                   "shapes %s and %s do not broadcast", dims_text(x).text, dims_text(y).text);
        dims_append(&both.common, left == 1 ? right : left);
    }
    return both;
}

static Value *lower_broadcast_args(Op *op) {
    Broadcast both = broadcast_of(op, op_input_dims(op, 0), op_input_dims(op, 1));
    return build_integers(op->b, dtype_of(op_input(op, 0)), both.common);
}

// Both shapes, with -1 for each run-time size. False unless those meet only themselves, or ones.
static bool find_sized_shapes(Op *op, Dims shapes[2]) {
    SizedShape sized[2];
    for (int side = 0; side < 2; side++) {
        if (op_input_is_constant(op, side))
            sized[side] = (SizedShape){op_input_dims(op, side)};
        else if (!find_sized_shape(op->b, op_input(op, side), 0, &sized[side]))
            return false;
        shapes[side] = sized[side].capacity;
        for (int axis = 0; axis < shapes[side].rank; axis++)
            shapes[side].at[axis] = sized[side].sizes[axis] ? -1 : shapes[side].at[axis];
    }
    for (int x = shapes[0].rank - 1, y = shapes[1].rank - 1; x >= 0 && y >= 0; x--, y--)
        if (shapes[0].at[x] != 1 && shapes[1].at[y] != 1 &&
            !sizes_are_same(sized[0].sizes[x], sized[1].sizes[y]))
            return false;
    return true;
}

// The axes that each gradient is summed over: all of size 1, unless the two shapes are the same.
// A run-time size that happens to be 1 is left out, since a sum over it would change nothing.
static Value *lower_broadcast_gradient_args(Op *op) {
    Dims shapes[2];
    bool are_found = find_sized_shapes(op, shapes);
    for (int side = 0; side < 2 && !are_found; side++)
        shapes[side] = op_input_dims(op, side);
    Broadcast both = broadcast_of(op, shapes[0], shapes[1]);
    bool same = dims_equal(shapes[0], shapes[1]);
    for (int side = 0; side < 2; side++) {
        Dims shape = side ? both.y : both.x, axes = NO_DIMS;
        for (int axis = 0; !same && axis < shape.rank; axis++)
            if (shape.at[axis] == 1)
                dims_append(&axes, axis);
        op_output(op, build_integers(op->b, dtype_of(op_input(op, 0)), axes));
    }
    return NULL;
}

static Value *lower_concat_offset(Op *op) {
    Dims first = op_input_shape(op, 1), offset = dims_filled(first.rank, 0);
    int axis = op_input_axis(op, 0, first.rank);
    for (int i = 1; !op->b->failed && i < op->inputs.count; i++) {
        op_require_rank(op, i, 1, 1);
        Dims shape = op_input_shape(op, i);
        op_require(op,
                   shape.rank == first.rank &&
                       dims_equal(dims_without(shape, DIMS(axis)), dims_without(first, DIMS(axis))),
                   "shapes %s and %s may differ only along axis %d", dims_text(first).text,
                   dims_text(shape).text, axis);
        op_require(op, offset.at[axis] <= MAX_TENSOR_BYTES, "the parts are too long");
        op_output(op, build_integers(op->b, dtype_of(op_input(op, 1)), offset));
        offset.at[axis] += shape.at[axis];
    }
    return NULL;
}

// A repeated element leaves some place empty, and of its two places only one is recorded.
static Value *lower_invert_permutation(Op *op) {
    Builder *b = op->b;
    op_require_rank(op, 0, 1, 1);
    op_require_kind(op, 0, KIND_SIGNED);
    Value *x = op_input(op, 0);
    Value *index = build_check_index(b, x, build_size(b, x, 0));
    Value *inverse =
        build_segment_reduce(b, build_iota(b, x->type, 0), VALUES(index), shape_of(x), COMBINE_MAX);
    return build_check(b, build_above(b, inverse, -1), inverse,
                       "the permutation repeats an element");
}

static Value *lower_unravel_index(Op *op) {
    Builder *b = op->b;
    op_require_rank(op, 0, 0, 1);
    op_require_rank(op, 1, 1, 1);
    op_require_alike(op, 0, 2, KIND_SIGNED);
    Dims shape = op_input_shape(op, 1);
    op_require(op, dims_product(shape) > 0, "'dims' cannot hold a zero");
    Value *given = op_input(op, 0);
    Value *offsets = build_check_index(b, build_convert(b, given, DTYPE_I64),
                                       build_int64(b, dims_product(shape)));
    DType dtype = dims_product(shape) <= INT32_MAX ? DTYPE_I32 : DTYPE_I64; // which divides faster
    Dims each = dims_join(DIMS(shape.rank), dims_filled(rank_of(given), 1));
    Value *strides = build_reshape(b, build_integers(b, dtype, dims_strides(shape)), each);
    Value *steps = build_divide(b, build_convert(b, offsets, dtype), strides);
    Value *extents = build_reshape(b, build_integers(b, dtype, shape), each);
    return build_convert(b, build_binary(b, &prim_remainder, steps, extents), dtype_of(given));
}

const OpSpec index_arithmetic_ops[] = {
    {"BroadcastArgs", "s0 s1", "r0", "", lower_broadcast_args},
    {"BroadcastGradientArgs", "s0 s1", "r0 r1", "", lower_broadcast_gradient_args},
    {"ConcatOffset", "concat_dim shape*N", "offset*N", "", lower_concat_offset},
    {"InvertPermutation", "x", "y", "", lower_invert_permutation},
    {"UnravelIndex", "indices dims", "output", "", lower_unravel_index, OP_SIZED},
    {NULL},
};
