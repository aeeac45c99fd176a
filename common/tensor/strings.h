// Tensors of strings. They stay on the host, outside compiled programs.
#pragma once

#include "common/tensor/shape.h"

#include <stddef.h>

// Any bytes. There need be no NUL after them.
typedef struct {
    const char *data;
    size_t length;
} Bytes;

typedef struct {
    Dims shape;
    Bytes *at; // row-major
} Strings;
