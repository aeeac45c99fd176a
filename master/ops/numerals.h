// Numbers that are written in strings.
#pragma once

#include "common/tensor/strings.h"

// Reads a decimal integer, or a float as strtod does, with any spaces around it, into an element of
// that dtype. Returns false if the text is anything else, or if an integer is out of range.
bool parse_numeral(Bytes text, DType dtype, void *element);
