#include "master/partition/solo.h"

#include "worker/worker.h"

static bool are_replicated(Values values) {
    for (int i = 0; i < values.count; i++)
        if (values.at[i]->layout.kind != LAYOUT_REPLICATED)
            return false;
    return true;
}

static bool is_replicated(const Region *region) {
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        if (!splits_equal(node->split, (Split){0}) || !are_replicated(node->results))
            return false;
        for (int r = 0; r < node->regions.count; r++)
            if (!is_replicated(node->regions.at[r]))
                return false;
    }
    return are_replicated(region->parameters);
}

bool runs_solo(const Program *compiled, const Target *target) {
    double bytes = 0;
    for (int i = 0; i < compiled->main->results.count; i++)
        bytes += (double)type_bytes(compiled->main->results.at[i]->type);
    return target->workers > 1 && target->split == SPLIT_AUTO && target->device == DEVICE_CPU &&
           bytes <= MOST_SOLO_BYTES && is_replicated(compiled->main);
}
