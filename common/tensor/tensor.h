// A whole tensor in one process's memory: row-major, little-endian, with no padding.
#pragma once

#include "common/base/arena.h"
#include "common/tensor/shape.h"

typedef struct {
    Type type;
    void *data;
} Tensor;

// A tensor of zeros that `arena` owns. Returns NULL if the type is invalid or memory is short.
Tensor *tensor_create(Arena *arena, Type type, Error *error);

int64_t tensor_count(const Tensor *tensor);
void *tensor_element(const Tensor *tensor, int64_t offset);

// By row-major offset, for dtypes that are not complex.
Scalar tensor_get(const Tensor *tensor, int64_t offset);
void tensor_set(Tensor *tensor, int64_t offset, Scalar value);
int64_t tensor_get_integer(const Tensor *tensor, int64_t offset);
double tensor_get_real(const Tensor *tensor, int64_t offset);

// Whether types and bytes are the same.
bool tensor_equal(const Tensor *a, const Tensor *b);
