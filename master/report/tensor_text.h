// A tensor's values for a person.
#pragma once

#include "common/tensor/strings.h"

// "NAME: float32[] = 1.5" for a scalar. Otherwise the rows follow in nested brackets, and a tensor
// of more than 1,000 elements shows only the ends of its axes. Each number has the fewest digits
// that read back as the same value. Release with g_free.
char *tensor_to_text(const char *name, const Tensor *tensor);
char *strings_to_text(const char *name, const Strings *strings);
