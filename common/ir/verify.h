#pragma once

#include "common/ir/ir.h"

// Passes recurse into regions, so this bounds their stacks.
enum {
    MAX_REGION_DEPTH = 256
};

// Checks that regions are closed and in order, that every node passes its shape rule with the
// types that it has, and that cuts and layouts agree with the dimension rules.
bool program_verify(const Program *program, Error *error);

// Also gives the innermost node at fault, or NULL.
bool program_verify_locating(const Program *program, const Node **culprit, Error *error);
