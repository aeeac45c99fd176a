// Strings in .npy files. NumPy pads each to the longest with zeros, so none can end in a zero.
#pragma once

#include "common/formats/npy.h"
#include "common/tensor/strings.h"

// For a header that has `string_bytes`. Unicode becomes UTF-8. Returns NULL on failure.
const Strings *npy_read_strings(Arena *arena, const char *path, const NpyHeader *header,
                                Error *error);

// As bytes, NumPy's dtype 'S'.
bool npy_write_strings(const char *path, const Strings *strings, Error *error);
