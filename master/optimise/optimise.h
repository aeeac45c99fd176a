// The passes that come before partitioning. Each keeps the program's outputs and their order.
#pragma once

#include "common/ir/ir.h"

// Turns complex values into pairs of reals. Afterwards only the ports, and the reinterpret nodes
// next to them, have complex dtypes.
bool expand_complex(Program *program, Error *error);

// Removes the nodes, loop values and inputs that no output or effect depends on.
bool prune(Program *program, Error *error);

// Evaluates nodes whose operands are constant, where that is quick and makes no large tensor out
// of small ones.
bool fold_constants(Program *program, Error *error);

// Algebraic rules that change no result.
bool simplify(Program *program, Error *error);

// Makes equal nodes one.
bool share_subexpressions(Program *program, Error *error);

// Turns large constants, at any depth, into inputs, which can be split and are sent only once.
bool lift_constants(Program *program, Error *error);
