#include "worker/collectives/fold.h"

#include "common/base/numbers.h"

#include <glib.h>
#include <string.h>

enum {
    BLOCK_BYTES = 8 << 10 // the running result stays in the first-level cache
};

void fold(const Combination *combination, char *const *sources, int source_count,
          char *const *targets, int target_count, int64_t bytes) {
    char *result = targets[0];
    for (int i = 1; i < source_count; i++)
        if (sources[i] == result)
            result = sources[0];
    int64_t block = round_up(BLOCK_BYTES, group_bytes(combination));
    for (int64_t at = 0; at < bytes; at += block) {
        int64_t length = MIN(block, bytes - at);
        int64_t count = length / dtype_bytes(combination->dtype);
        if (result != sources[0])
            memcpy(result + at, sources[0] + at, (size_t)length);
        for (int i = 1; i < source_count; i++)
            combination_apply(combination, result + at, sources[i] + at, count);
        for (int i = 0; i < target_count; i++)
            if (targets[i] != result)
                memcpy(targets[i] + at, result + at, (size_t)length);
    }
}
