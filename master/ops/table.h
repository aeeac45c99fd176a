// The op table: all families together.
#pragma once

#include "master/ops/op.h"

typedef struct {
    const char *name;
    const OpSpec *ops; // ends with an entry that has no name
} OpFamily;

extern const OpFamily op_families[];
extern const int op_family_count;

const OpSpec *op_find(const char *name); // NULL if Shoal lacks it
