// A value that is not on the workers: a feed of strings, or a variable at rest.
#pragma once

#include "common/formats/saved_tensor.h"
#include "common/tensor/strings.h"

// At most one is set.
typedef struct {
    const Strings *strings;
    const Tensor *tensor;
    const SavedTensor *saved;
} HostValue;

static inline bool is_on_host(HostValue value) {
    return value.strings || value.tensor || value.saved;
}
