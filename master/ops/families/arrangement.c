// Joining, parting, padding and reordering whole tensors.
#include "common/ir/sizes.h"
#include "master/ops/sized_shapes.h"

#include <inttypes.h>

static Value *lower_transpose(Op *op) {
    Value *x = op_input(op, 0);
    Dims axes = op_input_dims(op, 1);
    for (int i = 0; i < axes.rank; i++)
        axes.at[i] = op_axis(op, axes.at[i], rank_of(x));
    return build_transpose(op->b, op->spec->variant ? build_conjugate(op->b, x) : x, axes);
}

static Value *lower_pack(Op *op) {
    Values parts = build_sized_alike(op->b, op_inputs(op, 0, op->inputs.count), -1);
    return build_stack(op->b, parts, op_axis(op, op_int(op, "axis"), rank_of(op_input(op, 0)) + 1));
}

// With no run-time size along the axis.
static Value *input_to_part(Op *op, int input, int axis) {
    return build_sized_alike(op->b, VALUES(op_input(op, input)), axis).at[0];
}

static Value *lower_unpack(Op *op) {
    int axis = op_axis(op, op_int(op, "axis"), rank_of(op_input(op, 0)));
    Value *x = input_to_part(op, 0, axis);
    int count = op_output_count(op);
    op_require(op, extent_of(x, axis) == count, "axis %d must have size %d", axis, count);
    for (int i = 0; !op->b->failed && i < count; i++)
        op_output(op, rank_of(x) == 1 ? build_element(op->b, x, i) : build_take(op->b, x, axis, i));
    return NULL;
}

// Joins the capacities, and gathers what lies within the sizes to the front.
static Value *concatenate_sized(Builder *b, Values parts, int axis) {
    Values whole = NO_VALUES;
    for (int i = 0; i < parts.count; i++)
        LIST_PUSH(b->program->arena, &whole, build_limited(b, parts.at[i]));
    Value *joined = build_concatenate(b, whole, axis);
    Value *position = build_iota(b, (Type){DTYPE_I64, DIMS(extent_of(joined, axis))}, 0);
    Value *source = position;
    Value *size = build_int64(b, 0);
    int64_t start = 0;
    for (int i = 0; i < parts.count; i++) {
        Value *within = build_add(b, build_subtract(b, position, size), build_int64(b, start));
        source = build_select(b, build_less(b, position, size), source, within);
        size = build_add(b, size, build_size(b, parts.at[i], axis));
        start += extent_of(parts.at[i], axis);
    }
    return build_sized(b, build_gather(b, joined, source, axis, 0), axis, size);
}

static Value *lower_concat(Op *op) {
    bool axis_is_first = op->spec->variant;
    Values given = op_inputs(op, axis_is_first, op->inputs.count - 1);
    int axis = op_input_axis(op, axis_is_first ? 0 : -1, rank_of(op_input(op, axis_is_first)));
    bool sized = false;
    for (int i = 0; i < given.count; i++)
        sized |= axis_is_sized(given.at[i], axis);
    if (!sized)
        return build_concatenate(op->b, build_sized_alike(op->b, given, axis), axis);
    Values parts = NO_VALUES;
    sized = false;
    for (int i = 0; i < given.count; i++) {
        Value *part = given.at[i];
        for (int other = 0; other < rank_of(part); other++)
            if (other != axis && axis_is_sized(part, other))
                part = build_unsized(op->b, part);
        sized |= has_run_time_size(part);
        LIST_PUSH(op->arena, &parts, part);
    }
    return sized ? concatenate_sized(op->b, parts, axis) : build_concatenate(op->b, parts, axis);
}

static Value *lower_split(Op *op) {
    int axis = op_input_axis(op, 0, rank_of(op_input(op, 1)));
    Value *x = input_to_part(op, 1, axis);
    int count = op_output_count(op);
    if (!op_require(op, count > 0 && extent_of(x, axis) % count == 0,
                    "a size of %" PRId64 " does not split evenly in %d", extent_of(x, axis), count))
        return NULL;
    int64_t each = extent_of(x, axis) / count;
    for (int i = 0; i < count; i++)
        op_output(op, build_slice_axis(op->b, x, axis, i * each, (i + 1) * each));
    return NULL;
}

// One size may be -1, for the rest.
static Value *lower_split_by_sizes(Op *op) {
    Integers sizes = op_input_ints(op, 1);
    int axis = op_input_axis(op, 2, rank_of(op_input(op, 0))), open = 0;
    Value *x = input_to_part(op, 0, axis);
    int64_t extent = extent_of(x, axis), rest = extent;
    op_require(op, sizes.count == op_output_count(op),
               "'size_splits' must have an entry for each part");
    for (int i = 0; i < sizes.count && rest >= 0; i++) {
        op_require(op, sizes.at[i] >= -1, "a size cannot be %" PRId64, sizes.at[i]);
        open += sizes.at[i] == -1;
        rest -= MAX(sizes.at[i], 0);
    }
    op_require(op, open <= 1, "only one size can be -1");
    op_require(op, open ? rest >= 0 : rest == 0, "the sizes must add up to %" PRId64, extent);
    for (int64_t i = 0, start = 0; !op->b->failed && i < sizes.count; i++) {
        int64_t end = start + (sizes.at[i] < 0 ? rest : sizes.at[i]);
        op_output(op, build_slice_axis(op->b, x, axis, start, end));
        start = end;
    }
    return NULL;
}

static Value *lower_parallel_concat(Op *op) {
    Value *joined = build_concatenate(op->b, op_inputs(op, 0, op->inputs.count), 0);
    PartialShape shape = op_shape(op, "shape");
    op_require(op, partial_shape_admits(shape, shape_of(joined)), "the result's shape must be %s",
               partial_shape_text(shape).text);
    return joined;
}

static Value *lower_pad(Op *op) {
    Value *x = op_input(op, 0);
    Paddings paddings = op_input_paddings(op, 1, rank_of(x));
    Value *fill = op->inputs.count > 2 ? op_input(op, 2) : build_like(op->b, x, 0);
    return build_pad(op->b, x, fill, paddings.low, paddings.high);
}

// A tiling that only repeats axes of size 1, and so can keep run-time sizes. Else NULL.
static Value *tile_sized(Op *op, Value *x) {
    SizedShape shape = op_input_sized_shape(op, 1);
    bool fits = shape.capacity.rank == rank_of(x);
    for (int axis = 0; fits && axis < rank_of(x); axis++) {
        if (extent_of(x, axis) == 1 && !axis_is_sized(x, axis))
            continue;
        fits = shape.capacity.at[axis] == 1 && !shape.sizes[axis];
        shape.capacity.at[axis] = extent_of(x, axis);
        shape.sizes[axis] = axis_is_sized(x, axis) ? x->sizes[axis] : NULL;
    }
    if (!fits ||
        (dims_product(shape_of(x)) > 1 && is_worth_probing(op->b, VALUES(x), shape.capacity)))
        return NULL;
    return build_broadcast_sized(op->b, x, &shape);
}

// One broadcast repeats as many axes as the limit on ranks allows.
static Value *lower_tile(Op *op) {
    Value *repeats = tile_sized(op, op_input(op, 0));
    if (repeats)
        return repeats;
    Value *x = build_unsized(op->b, op_input(op, 0));
    Dims multiples = op_input_shape(op, 1);
    op_require(op, multiples.rank == rank_of(x), "'multiples' must have an entry for each axis");
    while (!op->b->failed && !dims_equal(multiples, dims_filled(multiples.rank, 1))) {
        Dims shape = shape_of(x), repeated = NO_DIMS, axes = NO_DIMS, taken = multiples;
        for (int axis = 0, room = MAX(MAX_RANK - shape.rank, 1); axis < shape.rank; axis++) {
            bool needs_axis = shape.at[axis] != 1 && taken.at[axis] != 1;
            if (needs_axis && room-- <= 0)
                taken.at[axis] = 1;
            else if (needs_axis)
                dims_append(&repeated, taken.at[axis]);
            dims_append(&axes, repeated.rank);
            dims_append(&repeated, shape.at[axis] == 1 ? taken.at[axis] : shape.at[axis]);
        }
        x = build_broadcast(op->b, x, repeated, axes);
        for (int axis = 0; !op->b->failed && axis < shape.rank; axis++) {
            shape.at[axis] *= taken.at[axis];
            multiples.at[axis] = taken.at[axis] == 1 ? multiples.at[axis] : 1;
        }
        x = build_reshape(op->b, x, shape);
    }
    return x;
}

const OpSpec arrangement_ops[] = {
    {"Concat", "concat_dim values*N", "output", "", lower_concat, OP_SIZED, .variant = true},
    {"ConcatV2", "values*N axis", "output", "", lower_concat, OP_SIZED},
    {"ConjugateTranspose", "x perm", "y", "", lower_transpose, OP_SIZED, .variant = true},
    {"Pack", "values*N", "output", "axis=0", lower_pack, OP_SIZED},
    {"Pad", "input paddings", "output", "", lower_pad},
    {"PadV2", "input paddings constant_values", "output", "", lower_pad},
    {"ParallelConcat", "values*N", "output", "shape", lower_parallel_concat},
    {"Split", "split_dim value", "output*num_split", "", lower_split, OP_SIZED},
    {"SplitV", "value size_splits split_dim", "output*num_split", "", lower_split_by_sizes,
     OP_SIZED},
    {"Tile", "input multiples", "output", "", lower_tile, OP_SIZED},
    {"Transpose", "x perm", "y", "", lower_transpose, OP_SIZED},
    {"Unpack", "value", "output*num", "axis=0", lower_unpack, OP_SIZED},
    {NULL},
};
