// What a slice selects along each axis. The bounds may be known only at run time, so that a loop
// can slice by its counter.
#pragma once

#include "master/ops/op.h"

// The positions start + i * stride, for i below the count.
typedef struct {
    int64_t start;
    int64_t stride;
    int64_t count;
    Value *run_time_start; // an int64 scalar in place of `start`, or NULL
    Value *run_time_count; // likewise; `count` is then the capacity
} AxisSelection;

typedef struct {
    AxisSelection at[MAX_RANK];
    Dims dropped;  // the input's axes that were indexed, and are not in the result
    Dims inserted; // the result's new axes of size 1
} Selection;

#define STRIDED_SLICE_MASKS                                                                        \
    "begin_mask=0 end_mask=0 ellipsis_mask=0 new_axis_mask=0 shrink_axis_mask=0"

// By StridedSlice's masks, and the inputs begin, end and strides, which start at `first_input`.
// Only x's shape and sizes are used.
Selection op_strided_selection(Op *op, Value *x, int first_input);

// By Slice's inputs begin and size.
Selection op_box_selection(Op *op, Value *x, int first_input);

// An int64 vector of the positions, to its full capacity.
Value *build_positions(Builder *b, const AxisSelection *selection);

Value *build_selection(Builder *b, Value *x, const Selection *selection);
