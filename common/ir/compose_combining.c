// The part of compose.h that combines elements.
#include "common/ir/compose.h"
#include "common/ir/sizes.h"

static Value *widened(Builder *b, Value *x) {
    return build_convert(b, x, dtype_widened(x->type.dtype));
}

// Builds a primitive whose first and last operands are data, in the dtype of its arithmetic.
static Value *build_widened(Builder *b, const Primitive *primitive, const Attributes *attributes,
                            Values operands) {
    Value **first = &operands.at[0];
    Value **last = &operands.at[operands.count - 1];
    DType dtype = (*first)->type.dtype;
    if (last != first && (*last)->type.dtype == dtype)
        *last = widened(b, *last);
    *first = widened(b, *first);
    return build_convert(b, build(b, primitive, attributes, operands), dtype);
}

Value *build_reduce(Builder *b, Value *x, Dims axes, Combiner combiner) {
    Attributes attributes = {.combiner = combiner};
    for (int i = 0; i < axes.rank; i++)
        if (axes.at[i] < 0 || axes.at[i] >= x->type.shape.rank)
            return build_failure(b, ERROR_INVALID, "%s does not have all of the axes %s",
                                 type_text(x->type).text, dims_text(axes).text);
    for (int axis = 0; axis < x->type.shape.rank; axis++)
        if (dims_find(axes, axis) >= 0)
            dims_append(&attributes.axes, axis);
    return axes.rank == 0 ? x : build_widened(b, &prim_reduce, &attributes, VALUES(x));
}

Value *build_reduce_keeping(Builder *b, Value *x, Dims axes, Combiner combiner) {
    Dims shape = x->type.shape;
    Value *reduced = build_reduce(b, x, axes, combiner);
    for (int i = 0; i < axes.rank && !b->failed; i++)
        shape.at[axes.at[i]] = 1;
    return build_reshape(b, reduced, shape);
}

Value *build_scan(Builder *b, Value *x, int axis, Combiner combiner, bool reverse) {
    Attributes attributes = {.axis = axis, .combiner = combiner, .reverse = reverse};
    return build_widened(b, &prim_scan, &attributes, VALUES(x));
}

static Values updates_and_indices(Builder *b, Value *updates, Values indices) {
    Values operands = {0};
    LIST_PUSH(b->program->arena, &operands, updates);
    for (int i = 0; i < indices.count; i++) {
        Value *index = indices.at[i];
        if (dtype_is(index->type.dtype, KIND_UNSIGNED))
            index = build_convert(b, index, DTYPE_I64);
        LIST_PUSH(b->program->arena, &operands, index);
    }
    return operands;
}

Value *build_segment_reduce(Builder *b, Value *updates, Values indices, Dims shape,
                            Combiner combiner) {
    Attributes attributes = {.shape = shape, .combiner = combiner};
    Values operands = updates_and_indices(b, widened(b, updates), indices);
    return build_convert(b, build(b, &prim_segment_reduce, &attributes, operands),
                         updates->type.dtype);
}

Value *build_scatter(Builder *b, Value *base, Value *updates, Values indices, Combiner combiner) {
    Values operands = updates_and_indices(b, updates, indices);
    LIST_PUSH(b->program->arena, &operands, base);
    if (combiner == COMBINE_NONE)
        return build(b, &prim_scatter, NULL, operands);
    return build_widened(b, &prim_scatter, &(Attributes){.combiner = combiner}, operands);
}

static int64_t summed_extent(const Value *x, bool is_last) {
    Dims shape = x->type.shape;
    return shape.rank < 2 ? 0 : shape.at[shape.rank - (is_last ? 1 : 2)];
}

Value *build_dot(Builder *b, Value *x, Value *y, bool transpose_x, bool transpose_y) {
    Attributes attributes = {.transpose_a = transpose_x, .transpose_b = transpose_y};
    Dims sides = DIMS(summed_extent(x, transpose_x), summed_extent(y, !transpose_y));
    // Capacities may differ where the sizes agree.
    if (summed_extent(x, !transpose_x) != summed_extent(y, transpose_y) ||
        is_worth_probing(b, VALUES(x, y), sides)) {
        x = build_unsized(b, x);
        y = build_unsized(b, y);
    }
    return build_widened(b, &prim_dot, &attributes, VALUES(x, y));
}

Value *build_convolution(Builder *b, Value *x, Value *filter, const Attributes *attributes) {
    return build_widened(b, &prim_convolution, attributes, VALUES(x, filter));
}

// Two plain reductions, the best value and then its first place, so that it splits and blocks
// as they do.
Value *build_arg_reduce(Builder *b, Value *x, int axis, Combiner combiner, DType index_dtype) {
    x = widened(b, x);
    Type type = x->type;
    Value *comparable = x;
    if (dtype_is(type.dtype, KIND_FLOAT)) {
        Value *worst = build_scalar(b, type.dtype, combiner_identity(combiner, type.dtype));
        Value *better = combiner == COMBINE_MAX ? build_binary(b, &prim_less, worst, x)
                                                : build_binary(b, &prim_less, x, worst);
        comparable = build_select(b, better, x, worst);
    }
    Value *best = build_reduce(b, comparable, DIMS(axis), combiner);
    if (b->failed)
        return best;
    best = build_broadcast(b, best, type.shape,
                           dims_without(dims_sequence(0, type.shape.rank), DIMS(axis)));
    DType counted = type.shape.at[axis] < INT32_MAX ? DTYPE_I32 : DTYPE_I64;
    Value *none = build_scalar(b, counted, scalar_highest(counted));
    Value *places = build_select(b, build_binary(b, &prim_equal, x, best),
                                 build_iota(b, (Type){counted, type.shape}, axis), none);
    Value *first = build_reduce(b, places, DIMS(axis), COMBINE_MIN);
    first = build_select(b, build_binary(b, &prim_less, first, none), first,
                         build_integer(b, counted, 0));
    return build_convert(b, first, index_dtype);
}

static Value *ranked_field(Builder *b, Value *ranked, size_t offset) {
    int axis = ranked->type.shape.rank - 1;
    int64_t field = (int64_t)(offset / sizeof(int64_t));
    return build_reshape(b, build_slice_axis(b, ranked, axis, field, field + 1),
                         dims_slice(ranked->type.shape, 0, axis));
}

TopK build_top_k(Builder *b, Value *x, int64_t k) {
    Value *wide = widened(b, x);
    DType dtype = wide->type.dtype;
    Value *ranked = build(b, &prim_top_k, &(Attributes){.count = k}, VALUES(wide));
    Value *bits = build_convert(b, ranked_field(b, ranked, offsetof(Ranked, bits)),
                                dtype_find(KIND_UNSIGNED, dtype_bytes(dtype)));
    return (TopK){.values = build_convert(b, build_bitcast(b, bits, dtype), x->type.dtype),
                  .indices = ranked_field(b, ranked, offsetof(Ranked, index))};
}

TopK build_top_distinct(Builder *b, Value *x, int64_t k) {
    DType dtype = x->type.dtype;
    Value *ranked = build(b, &prim_top_distinct, &(Attributes){.count = k}, VALUES(x));
    Value *found = build_binary(b, &prim_equal, ranked_field(b, ranked, offsetof(Ranked, index)),
                                build_integer(b, DTYPE_I64, 0));
    Value *values = build_convert(b, ranked_field(b, ranked, offsetof(Ranked, key)), dtype);
    values = build_select(b, found, values, build_scalar(b, dtype, scalar_lowest(dtype)));
    Value *columns = ranked_field(b, ranked, offsetof(Ranked, bits));
    return (TopK){values, build_select(b, found, columns, build_integer(b, DTYPE_I64, -1))};
}
