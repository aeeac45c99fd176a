// Constants, elementwise work and movement. compose_combining.c has the rest of compose.h.
#include "common/ir/compose.h"

#include "common/ir/sizes.h"

#include <stdarg.h>
#include <string.h>

Value *build_constant(Builder *b, const Tensor *tensor) {
    return build(b, &prim_constant, &(Attributes){.tensor = tensor}, NO_VALUES);
}

static Tensor *new_tensor(Builder *b, Type type) {
    Tensor *tensor = b->failed ? NULL : tensor_create(b->program->arena, type, b->error);
    b->failed = !tensor;
    return tensor;
}

Value *build_scalar(Builder *b, DType dtype, Scalar value) {
    Tensor *tensor = new_tensor(b, (Type){dtype, NO_DIMS});
    if (tensor)
        scalar_store(dtype_component(dtype), tensor->data, value);
    return build_constant(b, tensor);
}

Value *build_real(Builder *b, DType dtype, double value) {
    Scalar real = {.real = value};
    return build_scalar(b, dtype, scalar_convert(DTYPE_F64, dtype_component(dtype), real));
}

Value *build_integer(Builder *b, DType dtype, int64_t value) {
    Scalar integer = {.integer = value};
    return build_scalar(b, dtype, scalar_convert(DTYPE_I64, dtype_component(dtype), integer));
}

Value *build_integers(Builder *b, DType dtype, Dims values) {
    Tensor *tensor = new_tensor(b, (Type){dtype, DIMS(values.rank)});
    for (int i = 0; tensor && i < values.rank; i++)
        scalar_store(
            dtype_component(dtype), tensor_element(tensor, i),
            scalar_convert(DTYPE_I64, dtype_component(dtype), (Scalar){.integer = values.at[i]}));
    return build_constant(b, tensor);
}

Value *build_full(Builder *b, Type type, double value) {
    return build_broadcast_to(b, build_real(b, type.dtype, value), type.shape);
}

Value *build_iota(Builder *b, Type type, int axis) {
    DType counted = dtype_component(type.dtype);
    Attributes attributes = {.dtype = counted, .shape = type.shape, .axis = axis};
    return build_convert(b, build(b, &prim_iota, &attributes, NO_VALUES), type.dtype);
}

static bool broadcast_shapes(Values operands, Dims *shape) {
    int rank = 0;
    for (int i = 0; i < operands.count; i++)
        rank = MAX(rank, operands.at[i]->type.shape.rank);
    *shape = dims_filled(rank, 1);
    for (int i = 0; i < operands.count; i++) {
        const Dims *own = &operands.at[i]->type.shape;
        for (int axis = 0; axis < own->rank; axis++) {
            int64_t *extent = &shape->at[rank - own->rank + axis];
            if (*extent != 1 && own->at[axis] != 1 && own->at[axis] != *extent)
                return false;
            if (own->at[axis] != 1)
                *extent = own->at[axis];
        }
    }
    return true;
}

Value *build_elementwise(Builder *b, const Primitive *primitive, const Attributes *attributes,
                         Values operands) {
    Value *at[3];
    g_assert(operands.count <= 3);
    Values aligned = {at, operands.count};
    memcpy(at, operands.at, sizeof(Value *) * (size_t)operands.count);
    Dims shape;
    // Capacities may differ where the sizes agree.
    if (!broadcast_shapes(aligned, &shape) || is_worth_probing(b, aligned, shape)) {
        for (int i = 0; i < aligned.count; i++)
            at[i] = build_unsized(b, at[i]);
    }
    if (!broadcast_shapes(aligned, &shape)) {
        g_autoptr(GString) shapes = g_string_new("");
        for (int i = 0; i < aligned.count; i++)
            g_string_append_printf(shapes, "%s%s", i ? " and " : "",
                                   dims_text(at[i]->type.shape).text);
        return build_failure(b, ERROR_INVALID, "shapes %s do not broadcast", shapes->str);
    }
    for (int i = 0; i < aligned.count; i++)
        at[i] = build_broadcast_to(b, at[i], shape);
    return build(b, primitive, attributes, aligned);
}

Value *build_unary(Builder *b, const Primitive *primitive, Value *x) {
    return build(b, primitive, NULL, VALUES(x));
}

Value *build_binary(Builder *b, const Primitive *primitive, Value *x, Value *y) {
    return build_elementwise(b, primitive, NULL, VALUES(x, y));
}

Value *build_add(Builder *b, Value *x, Value *y) {
    return build_binary(b, &prim_add, x, y);
}

Value *build_subtract(Builder *b, Value *x, Value *y) {
    return build_binary(b, &prim_subtract, x, y);
}

Value *build_multiply(Builder *b, Value *x, Value *y) {
    return build_binary(b, &prim_multiply, x, y);
}

Value *build_divide(Builder *b, Value *x, Value *y) {
    return build_binary(b, &prim_divide, x, y);
}

Value *build_select(Builder *b, Value *condition, Value *if_true, Value *if_false) {
    return build_elementwise(b, &prim_select, NULL, VALUES(condition, if_true, if_false));
}

Value *build_convert(Builder *b, Value *x, DType dtype) {
    if (x->type.dtype == dtype)
        return x;
    return build(b, &prim_convert, &(Attributes){.dtype = dtype}, VALUES(x));
}

Value *build_bitcast(Builder *b, Value *x, DType dtype) {
    DType from = x->type.dtype;
    Attributes attributes = {.dtype = dtype};
    if (from == dtype)
        return x;
    if (from == DTYPE_BOOL)
        return build_bitcast(b, build_convert(b, x, DTYPE_U8), dtype);
    if (dtype == DTYPE_BOOL)
        return build_convert(b, build_bitcast(b, x, DTYPE_U8), dtype);
    if (dtype_bytes(from) != dtype_bytes(dtype))
        return build(b, &prim_reinterpret, &attributes, VALUES(x));
    if (dtype_is(from, KIND_COMPLEX) || dtype_is(dtype, KIND_COMPLEX))
        return build_bitcast(b, build_bitcast(b, x, DTYPE_F32), dtype);
    return build(b, &prim_bitcast, &attributes, VALUES(x));
}

Value *build_check(Builder *b, Value *ok, Value *x, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    Attributes attributes = {.text = arena_printf(b->program->arena, "%s", text)};
    return build_elementwise(b, &prim_check, &attributes, VALUES(ok, x));
}

Value *build_check_index(Builder *b, Value *index, Value *size) {
    // Read as unsigned, a negative index is too large, so one comparison serves.
    Value *wide = build_convert(b, build_convert(b, index, DTYPE_I64), DTYPE_U64);
    Value *ok = build_binary(b, &prim_less, wide, build_convert(b, size, DTYPE_U64));
    const Node *fixed = made_by(size, &prim_constant);
    if (!fixed)
        return build_check(b, ok, index, "index {} is out of range");
    return build_check(b, ok, index, "index {} is not in [0, %" G_GINT64_FORMAT ")",
                       tensor_get_integer(fixed->attributes->tensor, 0));
}

Value *build_broadcast(Builder *b, Value *x, Dims shape, Dims axes) {
    if (dims_equal(x->type.shape, shape) && dims_equal(axes, dims_sequence(0, shape.rank)))
        return x;
    return build(b, &prim_broadcast, &(Attributes){.shape = shape, .axes = axes}, VALUES(x));
}

Value *build_broadcast_to(Builder *b, Value *x, Dims shape) {
    return build_broadcast(b, x, shape, dims_sequence(shape.rank - x->type.shape.rank, shape.rank));
}

Value *build_broadcast_like(Builder *b, Value *x, Value *model) {
    x = build_broadcast_to(b, x, model->type.shape);
    for (int axis = 0; axis < model->type.shape.rank; axis++)
        if (run_time_size(model, axis))
            x = build_sized(b, x, axis, run_time_size(model, axis));
    return x;
}

Value *build_reshape(Builder *b, Value *x, Dims shape) {
    if (dims_equal(x->type.shape, shape))
        return x;
    return build(b, &prim_reshape, &(Attributes){.shape = shape}, VALUES(x));
}

Value *build_transpose(Builder *b, Value *x, Dims axes) {
    if (dims_equal(axes, dims_sequence(0, x->type.shape.rank)))
        return x;
    return build(b, &prim_transpose, &(Attributes){.axes = axes}, VALUES(x));
}

Value *build_slice(Builder *b, Value *x, Dims starts, Dims strides, Dims shape) {
    if (dims_equal(shape, x->type.shape) && dims_equal(starts, dims_filled(shape.rank, 0)) &&
        dims_equal(strides, dims_filled(shape.rank, 1)))
        return x;
    Attributes attributes = {.starts = starts, .strides = strides, .shape = shape};
    return build(b, &prim_slice, &attributes, VALUES(x));
}

Value *build_slice_axis(Builder *b, Value *x, int axis, int64_t start, int64_t end) {
    Dims shape = x->type.shape;
    if (axis < 0 || axis >= shape.rank)
        return build_failure(b, ERROR_INVALID, "%s has no axis %d", type_text(x->type).text, axis);
    Dims starts = dims_filled(shape.rank, 0);
    starts.at[axis] = start;
    shape.at[axis] = end - start;
    return build_slice(b, x, starts, dims_filled(shape.rank, 1), shape);
}

Value *build_reverse(Builder *b, Value *x, Dims axes) {
    Dims shape = x->type.shape;
    Dims starts = dims_filled(shape.rank, 0);
    Dims strides = dims_filled(shape.rank, 1);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (dims_find(axes, axis) >= 0 && shape.at[axis] > 1) {
            starts.at[axis] = shape.at[axis] - 1;
            strides.at[axis] = -1;
        }
    }
    return build_slice(b, x, starts, strides, shape);
}

Value *build_pad(Builder *b, Value *x, Value *fill, Dims low, Dims high) {
    Dims none = dims_filled(x->type.shape.rank, 0);
    if (dims_equal(low, none) && dims_equal(high, none))
        return x;
    Attributes attributes = {.low = low, .high = high, .dilations = dims_filled(none.rank, 1)};
    return build(b, &prim_pad, &attributes, VALUES(x, fill));
}

Value *build_concatenate(Builder *b, Values parts, int axis) {
    if (parts.count == 1)
        return parts.at[0];
    return build(b, &prim_concatenate, &(Attributes){.axis = axis}, parts);
}

Value *build_gather(Builder *b, Value *x, Value *index, int axis, int batch_axes) {
    return build_gather_at(b, x, VALUES(index), axis, batch_axes);
}

Value *build_gather_at(Builder *b, Value *x, Values indices, int axis, int batch_axes) {
    // Clamping needs an element to land on; the index's own check, which is kept although any
    // index then gives the same, reports the fault.
    Dims shape = x->type.shape;
    for (int i = MAX(axis, 0); i < MIN(axis + indices.count, shape.rank); i++)
        shape.at[i] = MAX(shape.at[i], 1);
    if (!dims_equal(shape, x->type.shape)) {
        x = build_full(b, (Type){x->type.dtype, shape}, 0);
        for (int i = 0; i < indices.count; i++)
            build_node(b, &prim_keep, NULL, VALUES(indices.at[i]), (Regions){0});
    }
    Values operands = NO_VALUES;
    LIST_PUSH(b->program->arena, &operands, x);
    for (int i = 0; i < indices.count; i++)
        LIST_PUSH(b->program->arena, &operands, indices.at[i]);
    return build(b, &prim_gather, &(Attributes){.axis = axis, .count = batch_axes}, operands);
}
