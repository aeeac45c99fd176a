// Convolutions.
#include "master/ops/op.h"
#include "master/ops/spatial.h"

static Value *lower_convolution(Op *op) {
    int axes = op->spec->variant;
    op_require_rank(op, 0, axes + 2, axes + 2);
    op_require_rank(op, 1, axes + 2, axes + 2);
    Value *x = op_to_channels_last(op, op_input(op, 0));
    Value *filter = op_input(op, 1);
    Sliding sliding = {
        .window = dims_slice(shape_of(filter), 0, axes),
        .strides = op_spatial_entries(op, op_dims(op, "strides"), axes, "strides"),
        .dilations = op_spatial_entries(op, op_dims(op, "dilations"), axes, "dilations"),
    };
    sliding = op_slide(op, dims_slice(shape_of(x), 1, axes + 1), sliding);
    if (dims_find(sliding.output, 0) >= 0) {
        Dims shape = dims_join(DIMS(extent_of(x, 0)), sliding.output);
        dims_append(&shape, extent_of(filter, -1));
        return op_from_channels_last(op, build_full(op->b, (Type){dtype_of(x), shape}, 0));
    }
    Attributes attributes = {.strides = sliding.strides,
                             .dilations = sliding.dilations,
                             .low = sliding.low,
                             .high = sliding.high};
    return op_from_channels_last(op, build_convolution(op->b, x, filter, &attributes));
}

const OpSpec convolution_ops[] = {
    {"Conv2D", "input filter", "output",
     "strides padding explicit_paddings= data_format=NHWC dilations=1,1,1,1", lower_convolution,
     .variant = 2},
    {NULL},
};
