// Slices.
#include "master/ops/op.h"
#include "master/ops/selection.h"

// A slice of a shape is taken element by element, so that its fixed sizes stay constant.
static Value *take(Op *op, Value *x, const Selection *selection) {
    const AxisSelection *along = &selection->at[0];
    bool of_shape = made_by(x, &prim_concatenate) && rank_of(x) == 1 && is_kind(x, KIND_SIGNED) &&
                    extent_of(x, 0) <= MAX_RANK;
    if (op->b->failed || !of_shape || along->run_time_start || along->run_time_count ||
        along->count == 0 || selection->inserted.rank > 0)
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

const OpSpec slicing_ops[] = {
    {"Slice", "input begin size", "output", "", lower_slice, OP_SIZED},
    {"StridedSlice", "input begin end strides", "output", STRIDED_SLICE_MASKS, lower_strided_slice,
     OP_SIZED},
    {NULL},
};
