// The part of a program that one op contributes.
#pragma once

#include "common/ir/ir.h"
#include "master/eager/recent.h"

// Primitives that compute tensors from some of the op's leaves; see recipe.h.
typedef struct {
    const Program *program;
    const int *leaves; // for each of its inputs
    Key id;            // the same for those that compile alike
    bool is_light;     // a few small tensors, and no loop
    bool is_integral;  // it takes and gives only integers and booleans
    bool has_effect;   // it checks something
    bool runs_alone;   // a function that is better compiled once than with each set of neighbours
} Fragment;

// Prunes a program that has an input for each leaf. The result lies in its arena.
const Fragment *fragment_from(Program *program, bool is_function);
