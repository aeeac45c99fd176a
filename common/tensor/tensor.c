#include "common/tensor/tensor.h"

#include "common/base/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    SMALL_TENSOR_BYTES = 1024
};

Tensor *tensor_create(Arena *arena, Type type, Error *error) {
    if (!type_check(type, error))
        return NULL;
    int64_t bytes = type_bytes(type);
    Tensor *tensor = ARENA_NEW(arena, Tensor);
    tensor->type = type;
    if (bytes <= SMALL_TENSOR_BYTES) {
        tensor->data = arena_allocate(arena, (size_t)bytes);
        return tensor;
    }
    tensor->data = memory_allocate(bytes, error);
    if (!tensor->data) {
        error_add_context(error, "%s", type_text(type).text);
        return NULL;
    }
    arena_adopt(arena, tensor->data, free);
    memset(tensor->data, 0, (size_t)bytes);
    return tensor;
}

int64_t tensor_count(const Tensor *tensor) {
    return dims_product(tensor->type.shape);
}

void *tensor_element(const Tensor *tensor, int64_t offset) {
    return (char *)tensor->data + offset * dtype_bytes(tensor->type.dtype);
}

Scalar tensor_get(const Tensor *tensor, int64_t offset) {
    return scalar_load(tensor->type.dtype, tensor_element(tensor, offset));
}

void tensor_set(Tensor *tensor, int64_t offset, Scalar value) {
    scalar_store(tensor->type.dtype, tensor_element(tensor, offset), value);
}

int64_t tensor_get_integer(const Tensor *tensor, int64_t offset) {
    return scalar_convert(tensor->type.dtype, DTYPE_I64, tensor_get(tensor, offset)).integer;
}

double tensor_get_real(const Tensor *tensor, int64_t offset) {
    return scalar_convert(tensor->type.dtype, DTYPE_F64, tensor_get(tensor, offset)).real;
}

bool tensor_equal(const Tensor *a, const Tensor *b) {
    return type_equal(a->type, b->type) &&
           memcmp(a->data, b->data, (size_t)type_bytes(a->type)) == 0;
}
