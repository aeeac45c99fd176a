#include "common/tensor/shape.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>

// Stands in an overfull list's last entry. No extent, axis or offset has this value.
#define OVERFULL INT64_MIN

Dims dims_filled(int rank, int64_t value) {
    Dims dims = {0};
    for (int i = 0; i < rank; i++)
        dims_append(&dims, value);
    return dims;
}

Dims dims_sequence(int first, int end) {
    Dims dims = {0};
    for (int i = first; i < end; i++)
        dims_append(&dims, i);
    return dims;
}

Dims dims_slice(Dims dims, int first, int end) {
    return dims_pick(dims, dims_sequence(MAX(first, 0), MIN(end, dims.rank)));
}

Dims dims_pick(Dims dims, Dims axes) {
    Dims picked = {0};
    for (int i = 0; i < axes.rank; i++)
        dims_append(&picked, dims.at[axes.at[i]]);
    return picked;
}

Dims dims_without(Dims dims, Dims axes) {
    Dims rest = {0};
    for (int i = 0; i < dims.rank; i++)
        if (dims_find(axes, i) < 0)
            dims_append(&rest, dims.at[i]);
    return rest;
}

Dims dims_broadcast(Dims a, Dims b) {
    a = dims_join(dims_filled(b.rank - a.rank, 1), a);
    for (int i = 1; i <= b.rank; i++)
        if (a.at[a.rank - i] == 1)
            a.at[a.rank - i] = b.at[b.rank - i];
    return a;
}

bool dims_equal(Dims a, Dims b) {
    if (a.rank != b.rank)
        return false;
    for (int i = 0; i < a.rank; i++)
        if (a.at[i] != b.at[i])
            return false;
    return true;
}

int dims_find(Dims dims, int64_t value) {
    for (int i = 0; i < dims.rank; i++)
        if (dims.at[i] == value)
            return i;
    return -1;
}

void dims_append(Dims *dims, int64_t value) {
    if (dims->rank < MAX_RANK)
        dims->at[dims->rank++] = value;
    else
        dims->at[MAX_RANK - 1] = OVERFULL;
}

Dims dims_join(Dims a, Dims b) {
    for (int i = 0; i < b.rank; i++)
        dims_append(&a, b.at[i]);
    return a;
}

bool dims_overfull(Dims dims) {
    return dims.rank == MAX_RANK && dims.at[MAX_RANK - 1] == OVERFULL;
}

int64_t dims_product(Dims shape) {
    int64_t product = 1;
    for (int i = 0; i < shape.rank; i++)
        product *= shape.at[i];
    return product;
}

Dims dims_strides(Dims shape) {
    Dims strides = {.rank = shape.rank};
    int64_t stride = 1;
    for (int i = shape.rank - 1; i >= 0; i--) {
        strides.at[i] = stride;
        stride *= shape.at[i];
    }
    return strides;
}

int64_t dims_offset(Dims shape, const Dims *index) {
    int64_t offset = 0;
    for (int i = 0; i < shape.rank; i++)
        offset = offset * shape.at[i] + index->at[i];
    return offset;
}

bool dims_advance(Dims *index, const Dims *shape) {
    for (int i = shape->rank - 1; i >= 0; i--) {
        if (++index->at[i] < shape->at[i])
            return true;
        index->at[i] = 0;
    }
    return false;
}

bool type_equal(Type a, Type b) {
    return a.dtype == b.dtype && dims_equal(a.shape, b.shape);
}

int64_t type_bytes(Type type) {
    return dims_product(type.shape) * dtype_bytes(type.dtype);
}

bool type_check(Type type, Error *error) {
    if (type.dtype <= DTYPE_NONE || type.dtype >= DTYPE_COUNT)
        return FAIL(error, ERROR_INVALID, "a tensor has no dtype");
    if (type.shape.rank < 0 || type.shape.rank > MAX_RANK || dims_overfull(type.shape))
        return FAIL(error, ERROR_UNSUPPORTED, "a tensor has more than %d axes", MAX_RANK);
    // An empty axis does not excuse the others: strides are products of them.
    int64_t bytes = dtype_bytes(type.dtype);
    for (int i = 0; i < type.shape.rank; i++) {
        if (type.shape.at[i] < 0)
            return FAIL(error, ERROR_INVALID, "%s has a negative size", type_text(type).text);
        if (__builtin_mul_overflow(bytes, MAX(type.shape.at[i], 1), &bytes) ||
            bytes > MAX_TENSOR_BYTES)
            return FAIL(error, ERROR_EXHAUSTED, "%s is larger than the limit of 1 PiB",
                        type_text(type).text);
    }
    return true;
}

ShortText dims_text(Dims dims) {
    ShortText out = {"["};
    size_t length = 1;
    for (int i = 0; i < dims.rank; i++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%" PRId64,
                                   i > 0 ? "," : "", dims.at[i]);
    g_strlcat(out.text, "]", sizeof out.text);
    return out;
}

ShortText type_text(Type type) {
    ShortText out;
    g_strlcpy(out.text, dtype_name(type.dtype), sizeof out.text);
    g_strlcat(out.text, dims_text(type.shape).text, sizeof out.text);
    return out;
}
