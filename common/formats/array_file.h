// A row-major array at some offset of a file, read or written a box at a time in few system calls.
#pragma once

#include "common/tensor/view.h"

typedef struct {
    int descriptor; // to write, it must be open for reading too
    int64_t offset; // of the first element
    Type type;
} ArrayFile;

// `view` holds `box` and has the file's dtype. Errors do not name the file.
bool array_file_read(const ArrayFile *file, const View *view, const Box *box, Error *error);

// Processes may write disjoint boxes at once, into a file that already has its full length.
bool array_file_write(const ArrayFile *file, const View *view, const Box *box, Error *error);

// Cuts a box in two along an axis: `box` keeps the first half, and the second is returned.
Box box_halve(Box *box, int axis);
