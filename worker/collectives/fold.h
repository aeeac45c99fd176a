// Combines the ranks' contributions, always from first to last, so that the bits never vary.
#pragma once

#include "common/tensor/combiner.h"

// Combines `bytes` of each source and stores the result in each target. A target may be one of the
// sources; the first source is then overwritten too.
void fold(const Combination *combination, char *const *sources, int source_count,
          char *const *targets, int target_count, int64_t bytes);

static inline int64_t group_bytes(const Combination *combination) {
    return combination->group * dtype_bytes(combination->dtype);
}
