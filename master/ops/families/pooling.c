// Pooling: a reduction of each window.
#include "master/ops/op.h"
#include "master/ops/spatial.h"

static Value *pooled_input(Op *op, Sliding *sliding) {
    int axes = op->spec->variant;
    op_require_rank(op, 0, axes + 2, axes + 2);
    Value *x = op_to_channels_last(op, op_input(op, 0));
    Sliding wanted = {
        .window = op_spatial_entries(op, op_dims(op, "ksize"), axes, "ksize"),
        .strides = op_spatial_entries(op, op_dims(op, "strides"), axes, "strides"),
        .dilations = dims_filled(axes, 1),
    };
    *sliding = op_slide(op, dims_slice(shape_of(x), 1, axes + 1), wanted);
    return x;
}

static Value *reduce_windows(Builder *b, Value *x, const Sliding *sliding, Combiner combiner) {
    Value *fill = build_scalar(b, dtype_of(x), combiner_identity(combiner, dtype_of(x)));
    Value *windows = build_windows(b, x, fill, sliding);
    return build_reduce(b, windows, dims_sequence(rank_of(x), rank_of(windows)), combiner);
}

static Value *lower_max_pool(Op *op) {
    Sliding sliding;
    Value *x = pooled_input(op, &sliding);
    if (!op_require_kind(op, 0, KIND_REAL))
        return NULL;
    return op_from_channels_last(op, reduce_windows(op->b, x, &sliding, COMBINE_MAX));
}

// Padding does not count.
static Value *lower_average_pool(Op *op) {
    Builder *b = op->b;
    Sliding sliding;
    Value *x = pooled_input(op, &sliding);
    if (!op_require_kind(op, 0, KIND_FLOAT))
        return NULL;
    Value *wide = build_widened(b, x);
    Type one_image = wide->type;
    one_image.shape.at[0] = one_image.shape.at[sliding.window.rank + 1] = 1;
    Value *counts = reduce_windows(b, build_full(b, one_image, 1), &sliding, COMBINE_SUM);
    Value *mean = build_divide(b, reduce_windows(b, wide, &sliding, COMBINE_SUM), counts);
    return op_from_channels_last(op, build_convert(b, mean, dtype_of(x)));
}

const OpSpec pooling_ops[] = {
    {"AvgPool", "value", "output", "ksize strides padding data_format=NHWC", lower_average_pool,
     .variant = 2},
    {"MaxPool", "input", "output", "ksize strides padding explicit_paddings= data_format=NHWC",
     lower_max_pool, .variant = 2},
    {NULL},
};
