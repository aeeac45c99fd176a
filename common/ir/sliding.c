#include "common/ir/sliding.h"

Sliding sliding_of(const Node *node, int operand, Dims window) {
    const Attributes *a = node->attributes;
    return (Sliding){.image = spatial_part(operand_type(node, operand).shape),
                     .window = window,
                     .strides = a->strides,
                     .dilations = a->dilations,
                     .low = a->low,
                     .high = a->high,
                     .output = spatial_part(shape_of(node_result(node)))};
}

Attributes sliding_attributes(const Sliding *sliding) {
    return (Attributes){.shape = sliding->window,
                        .strides = sliding->strides,
                        .dilations = sliding->dilations,
                        .low = sliding->low,
                        .high = sliding->high};
}

Value *build_windows(Builder *b, Value *x, Value *fill, const Sliding *sliding) {
    if (dims_find(sliding->output, 0) >= 0) {
        Dims positions = framed(extent_of(x, 0), sliding->output, extent_of(x, -1));
        return build_broadcast_to(b, fill, dims_join(positions, sliding->window));
    }
    x = build_pad(b, x, fill, framed(0, sliding->low, 0), framed(0, sliding->high, 0));
    Attributes attributes = {.axes = dims_sequence(1, 1 + sliding->window.rank),
                             .shape = sliding->window,
                             .strides = sliding->strides,
                             .dilations = sliding->dilations};
    return build(b, &prim_window, &attributes, VALUES(x));
}

static Dims window_axes(const Value *windows) {
    return dims_sequence(rank_of(windows) / 2 + 1, rank_of(windows));
}

Value *build_reduce_windows(Builder *b, Value *windows, Combiner combiner) {
    return b->failed ? windows : build_reduce(b, windows, window_axes(windows), combiner);
}

Value *build_places_of_largest(Builder *b, Value *windows, const Sliding *sliding) {
    Value *best = build_reduce_windows(b, windows, COMBINE_MAX);
    best = build_broadcast(b, best, shape_of(windows), dims_sequence(0, rank_of(best)));
    Value *is_best = build_or(b, build_equal(b, windows, best), build_is_nan(b, windows));

    int64_t count = dims_product(sliding->image);
    DType dtype = count < INT32_MAX ? DTYPE_I32 : DTYPE_I64;
    Value *nowhere = build_scalar(b, dtype, scalar_highest(dtype));
    Value *places = build_iota(b, (Type){dtype, DIMS(count)}, 0);
    places = build_reshape(b, places, framed(1, sliding->image, 1));
    places = build_select(b, is_best, build_windows(b, places, nowhere, sliding), nowhere);
    return build_reduce_windows(b, places, COMBINE_MIN);
}
