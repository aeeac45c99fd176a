// The plain numerals that nearly all cells have, such as 42, -1.5 and 2.5e-03, read eight digits at
// a time. Every reader of numbers agrees on what they mean, so each may try this first.
#pragma once

#include "common/tensor/strings.h"

// Stores consecutive elements, correctly rounded, and returns how many. It stops at any cell that
// is not quick, and takes only the commonest dtypes. Cells that lie `within` a text are quicker,
// since the bytes after them may be read.
int decimals_read(const Bytes *cells, int count, Bytes within, char point, DType dtype,
                  void *elements);
