// Whether requests can be merged along their feeds' first axis, and their results cut apart again.
#pragma once

#include "common/ir/ir.h"

typedef struct {
    // It changes nothing, has no loop or branch, and gives a row of each fetch for each row fed.
    bool eligible;

    // The dimension rules prove that no row affects another. They say little of a single row.
    bool independent;

    // A digest of what is computed, leaving out the number of rows. The number itself may be part
    // of a graph's arithmetic, so a merged program stands in only for those with the same essence.
    uint64_t essence;
} RowAnalysis;

// For an imported program whose feeds all have so many rows.
RowAnalysis analyse_rows(const Program *program, int64_t rows);
