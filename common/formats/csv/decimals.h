// The plain numerals that nearly all cells have, such as 42, -1.5 and 2.5e-03, read eight digits at
// a time. Every reader of numbers agrees on what they mean, so each may try this first.
#pragma once

#include "common/tensor/strings.h"

enum {
    DECIMAL_PADDING = 16
};

// Stores one element, correctly rounded. False for a cell that is not quick, and for all but the
// commonest dtypes.
bool decimal_read(Bytes cell, char point, DType dtype, void *element);

// Quicker, for a cell after which DECIMAL_PADDING bytes may be read, whatever they hold.
bool decimal_read_padded(Bytes cell, char point, DType dtype, void *element);
