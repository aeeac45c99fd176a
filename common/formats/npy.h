// NumPy's .npy files: versions 1 to 3, either byte order, C or Fortran order. NumPy has no
// bfloat16, so that is two bytes of no type ('<V2'), as ml_dtypes saves it.
#pragma once

#include "common/tensor/view.h"

typedef struct {
    Type type;
    bool swapped; // big-endian
    bool fortran;
    int64_t data_offset;

    // Not 0 for strings, of which each takes so many bytes. The dtype is then uint8.
    int64_t string_bytes;
    bool unicode;
} NpyHeader;

// Also checks that the file holds all of its data, and no more. Errors name the path.
bool npy_read_header(const char *path, NpyHeader *header, Error *error);

// Reads only `box` of the file's array into `view`, which holds the box. If the view's dtype is not
// the file's, the elements go through convert_elements.
bool npy_read_box(const char *path, const NpyHeader *header, const View *view, const Box *box,
                  Error *error);

// Makes `path` a file of full length for an array of `type`, with its header.
bool npy_create(const char *path, Type type, Error *error);

// Writes `box` into a file that npy_create made. Processes may write disjoint boxes at once.
bool npy_write_box(const char *path, Type type, const View *view, const Box *box, Error *error);
