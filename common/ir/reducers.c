#include "common/ir/reducers.h"

static Value *apply_primitive(Builder *b, Value *x, Value *y, void *primitive) {
    return build_binary(b, primitive, x, y);
}

Reducer reducer_and(Builder *b, DType dtype) {
    if (dtype == DTYPE_BOOL)
        return (Reducer){COMBINE_MIN};
    return (Reducer){COMBINE_NONE, apply_primitive, (void *)&prim_bit_and,
                     build_integer(b, dtype, -1)};
}

Reducer reducer_or(Builder *b, DType dtype) {
    if (dtype == DTYPE_BOOL)
        return (Reducer){COMBINE_MAX};
    return (Reducer){COMBINE_NONE, apply_primitive, (void *)&prim_bit_or,
                     build_integer(b, dtype, 0)};
}

static Value *identity_of(Builder *b, Reducer reducer, DType dtype) {
    if (reducer.formula)
        return reducer.identity;
    return build_scalar(b, dtype, combiner_identity(reducer.combiner, dtype_component(dtype)));
}

static Value *apply(Builder *b, Reducer reducer, Value *x, Value *y) {
    Value *result = reducer.formula(b, x, y, reducer.context);
    if (type_equal(result->type, x->type))
        return result;
    return build_failure(b, ERROR_INVALID, "a reducer turns %s into %s", type_text(x->type).text,
                         type_text(result->type).text);
}

static bool has_axis(Builder *b, const Value *x, int64_t axis) {
    if (axis < 0 || axis >= x->type.shape.rank)
        build_failure(b, ERROR_INVALID, "%s has no axis %" G_GINT64_FORMAT, type_text(x->type).text,
                      axis);
    return !b->failed;
}

// `extent` elements along an axis, from `start` on. Those beyond either end of x are the identity.
static Value *stretch_of(Builder *b, Value *x, int axis, int64_t start, int64_t extent,
                         Value *identity) {
    Dims low = dims_filled(x->type.shape.rank, 0), high = low;
    int64_t end = MIN(start + extent, x->type.shape.at[axis]);
    low.at[axis] = MAX(-start, 0);
    high.at[axis] = start + extent - end;
    return build_pad(b, build_slice_axis(b, x, axis, MAX(start, 0), end), identity, low, high);
}

// Combines the halves of an axis until one element is left.
static Value *fold_axis(Builder *b, Value *x, int axis, Reducer reducer) {
    x = stretch_of(b, x, axis, 0, MAX(x->type.shape.at[axis], 1), reducer.identity);
    while (!b->failed && x->type.shape.at[axis] > 1) {
        int64_t half = (x->type.shape.at[axis] + 1) / 2;
        Value *first = build_slice_axis(b, x, axis, 0, half);
        x = apply(b, reducer, first, stretch_of(b, x, axis, half, half, reducer.identity));
    }
    return x;
}

Value *build_reduce_with(Builder *b, Value *x, Dims axes, Reducer reducer) {
    if (!reducer.formula)
        return build_reduce(b, x, axes, reducer.combiner);
    for (int i = 0; i < axes.rank && has_axis(b, x, axes.at[i]); i++)
        x = fold_axis(b, x, (int)axes.at[i], reducer);
    return b->failed ? x : build_reshape(b, x, dims_without(x->type.shape, axes));
}

// Each step doubles the number of elements that a result covers.
Value *build_scan_with(Builder *b, Value *x, int axis, Reducer reducer, bool reverse) {
    if (!reducer.formula)
        return build_scan(b, x, axis, reducer.combiner, reverse);
    int64_t extent = has_axis(b, x, axis) ? x->type.shape.at[axis] : 0;
    for (int64_t covered = 1; covered < extent && !b->failed; covered *= 2) {
        int64_t start = reverse ? covered : -covered;
        x = apply(b, reducer, x, stretch_of(b, x, axis, start, extent, reducer.identity));
    }
    return x;
}

Value *build_any(Builder *b, Value *x) {
    Value *set = build_convert(b, x, DTYPE_BOOL);
    return build_reduce(b, set, dims_sequence(0, set->type.shape.rank), COMBINE_MAX);
}

// x's axes count the windows. One more follows for each axis along which the window slides.
static Value *windows_of(Builder *b, Value *x, const Window *window, Value *fill) {
    int rank = x->type.shape.rank;
    if (window->shape.rank != rank || window->strides.rank != rank)
        return build_failure(b, ERROR_INVALID, "a window of %s in steps of %s does not suit %s",
                             dims_text(window->shape).text, dims_text(window->strides).text,
                             type_text(x->type).text);
    Attributes attributes = {0};
    for (int axis = 0; axis < rank; axis++)
        if (window->shape.at[axis] != 1 || window->strides.at[axis] != 1)
            dims_append(&attributes.axes, axis);
    attributes.shape = dims_pick(window->shape, attributes.axes);
    attributes.strides = dims_pick(window->strides, attributes.axes);
    attributes.dilations = dims_filled(attributes.axes.rank, 1);
    x = build_pad(b, x, fill, window->low, window->high);
    return attributes.axes.rank == 0 ? x : build(b, &prim_window, &attributes, VALUES(x));
}

static Value *reduce_each(Builder *b, Value *windows, int rank, Reducer reducer) {
    if (b->failed)
        return windows;
    return build_reduce_with(b, windows, dims_sequence(rank, windows->type.shape.rank), reducer);
}

Value *build_reduce_window(Builder *b, Value *x, const Window *window, Reducer reducer) {
    Value *windows = windows_of(b, x, window, identity_of(b, reducer, x->type.dtype));
    return reduce_each(b, windows, x->type.shape.rank, reducer);
}

Value *build_select_and_scatter(Builder *b, Value *x, Value *source, const Window *window) {
    Dims shape = x->type.shape, flat = DIMS(dims_product(shape));
    Reducer largest = {COMBINE_MAX};
    Value *windows = windows_of(b, x, window, identity_of(b, largest, x->type.dtype));
    Value *best = build_broadcast(b, reduce_each(b, windows, shape.rank, largest),
                                  windows->type.shape, dims_sequence(0, shape.rank));
    // Where there is a NaN, the best is one too.
    Value *is_best = build_binary(b, &prim_equal, windows, best);
    is_best =
        build_binary(b, &prim_bit_or, is_best, build_binary(b, &prim_not_equal, windows, windows));

    Value *nowhere = build_integer(b, DTYPE_I64, INT64_MAX);
    Value *offsets = build_reshape(b, build_iota(b, (Type){DTYPE_I64, flat}, 0), shape);
    Value *places = build_select(b, is_best, windows_of(b, offsets, window, nowhere), nowhere);
    Value *chosen = reduce_each(b, places, shape.rank, (Reducer){COMBINE_MIN});
    return build_reshape(b, build_segment_reduce(b, source, VALUES(chosen), flat, COMBINE_SUM),
                         shape);
}
