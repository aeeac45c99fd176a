// Reading and writing slices.
#include "master/ops/op.h"
#include "master/ops/selection.h"

// A slice of a shape is taken element by element, so that its fixed sizes stay constant.
static Value *take(Op *op, Value *x, const Selection *selection) {
    const AxisSelection *along = &selection->at[0];
    bool of_shape = made_by(x, &prim_concatenate) && rank_of(x) == 1 && is_kind(x, KIND_SIGNED) &&
                    extent_of(x, 0) <= MAX_RANK;
    if (op->b->failed || !of_shape || along->run_time_start || along->run_time_count ||
        along->count <= 0 || selection->inserted.rank > 0)
        return build_selection(op->b, x, selection);
    Values elements = NO_VALUES;
    for (int64_t i = 0; i < along->count; i++)
        LIST_PUSH(op->arena, &elements, build_element(op->b, x, along->start + i * along->stride));
    return selection->dropped.rank > 0 ? elements.at[0] : build_stack(op->b, elements, 0);
}

static Value *lower_slice(Op *op) {
    Value *x = op_input(op, 0);
    Selection selection = op_box_selection(op, x, 1);
    return take(op, x, &selection);
}

static Value *lower_strided_slice(Op *op) {
    Value *x = op_input(op, 0);
    Selection selection = op_strided_selection(op, x, 1);
    return take(op, x, &selection);
}

// An input for the slice, with the axes of the tensor that it is cut from.
static Value *input_for_slice(Op *op, int input, Value *x, const Selection *selection,
                              bool broadcasts) {
    Builder *b = op->b;
    Value *part = op_input(op, input), *model = build_selection(b, x, selection);
    if (!has_run_time_size(model))
        part = build_unsized(b, part);
    if (broadcasts && !has_run_time_size(model))
        part = build_broadcast_to(b, part, shape_of(model));
    bool fits = rank_of(part) == rank_of(model);
    for (int axis = 0; fits && axis < rank_of(model); axis++) {
        if (axis_is_sized(model, axis))
            build_assert(b, build_equal(b, build_size(b, part, axis), model->sizes[axis]),
                         "the slice has another shape than its values");
        else
            fits = extent_of(part, axis) == extent_of(model, axis);
    }
    op_require(op, fits, "%s must have the slice's shape, %s", op_input_name(op, input),
               dims_text(shape_of(model)).text);
    part = build_remove_axes(b, part, selection->inserted);
    for (int i = 0; i < selection->dropped.rank; i++)
        part = build_insert_axis(b, part, (int)selection->dropped.at[i]);
    return part;
}

// Scatters along the axes up to the last that is not taken whole, so that a loop which sets one row
// at a time takes time for that row only.
static Value *with_slice(Builder *b, Value *x, const Selection *selection, Value *part) {
    int indexed = 0;
    for (int axis = 0; axis < rank_of(x); axis++) {
        const AxisSelection *along = &selection->at[axis];
        if (along->run_time_start || along->stride != 1 || along->count != extent_of(x, axis))
            indexed = axis + 1;
    }
    Values indices = NO_VALUES;
    for (int axis = 0; axis < indexed; axis++) {
        AxisSelection along = selection->at[axis];
        along.count = extent_of(part, axis);
        LIST_PUSH(b->program->arena, &indices,
                  build_broadcast(b, build_positions(b, &along),
                                  dims_slice(shape_of(part), 0, indexed), DIMS(axis)));
    }
    return indexed == 0 ? part : build_scatter(b, x, part, indices, COMBINE_NONE);
}

static Value *lower_slice_update(Op *op) {
    Value *x = build_unsized(op->b, op_input(op, 0));
    Selection selection = op_strided_selection(op, x, 1);
    op_require(op, dtype_of(op_input(op, 4)) == dtype_of(x), "'value' must be %s",
               dtype_name(dtype_of(x)));
    x = with_slice(op->b, x, &selection, input_for_slice(op, 4, x, &selection, true));
    if (!(op->spec->flags & OP_UPDATES))
        return x;
    op_assign(op, 0, x);
    return NULL;
}

// With fixed bounds it is a padding, which fuses with its readers.
static Value *lower_slice_gradient(Op *op) {
    Builder *b = op->b;
    Value *zero = build_like(b, op_input(op, 4), 0);
    Value *zeros = build_broadcast_to(b, zero, op_input_shape(op, 0));
    Selection selection = op_strided_selection(op, zeros, 1);
    Value *part = input_for_slice(op, 4, zeros, &selection, false);
    Attributes padding = {0};
    for (int axis = 0; axis < rank_of(zeros); axis++)
        if (selection.at[axis].run_time_start)
            return with_slice(b, zeros, &selection, part);
    if (dims_product(shape_of(part)) == 0)
        return zeros;
    for (int axis = 0; axis < rank_of(zeros); axis++) {
        AxisSelection along = selection.at[axis];
        int64_t last = along.start + (along.count - 1) * along.stride;
        dims_append(&padding.low, MIN(along.start, last));
        dims_append(&padding.high, extent_of(zeros, axis) - 1 - MAX(along.start, last));
        dims_append(&padding.dilations, ABS(along.stride));
        part = along.stride < 0 ? build_reverse(b, part, DIMS(axis)) : part;
    }
    return build(b, &prim_pad, &padding, VALUES(part, zero));
}

#define UPDATE STRIDED_SLICE_MASKS, lower_slice_update

const OpSpec slicing_ops[] = {
    {"ResourceStridedSliceAssign", "ref begin end strides value", "", UPDATE,
     OP_SIZED | OP_UPDATES},
    {"Slice", "input begin size", "output", "", lower_slice, OP_SIZED},
    {"StridedSlice", "input begin end strides", "output", STRIDED_SLICE_MASKS, lower_strided_slice,
     OP_SIZED},
    {"StridedSliceAssign", "ref begin end strides value", "&output_ref", UPDATE,
     OP_SIZED | OP_UPDATES},
    {"StridedSliceGrad", "shape begin end strides dy", "output", STRIDED_SLICE_MASKS,
     lower_slice_gradient, OP_SIZED},
    {"TensorStridedSliceUpdate", "input begin end strides value", "output", UPDATE, OP_SIZED},
    {NULL},
};
