// Memory for tensor data: aligned for vectors, on huge pages when large, and allowed to run out.
#pragma once

#include "common/base/error.h"

#include <stddef.h>
#include <stdint.h>

enum {
    MEMORY_ALIGNMENT = 64
};

// The contents are undefined. Returns NULL on failure. Release with free().
void *memory_allocate(int64_t bytes, Error *error);

// Gives the system the whole pages among bytes of the heap that will not be read again.
void memory_discard(void *data, size_t bytes);

int64_t memory_of_machine(void);
