// The passes that come before partitioning. Each keeps the program's outputs and their order,
// works inside loops and cases too, and takes time in proportion to the program's length.
//
// Only fold_scales changes rounding. The others keep every bit of every result, except for a NaN's
// sign and payload, and for a subnormal that dropped arithmetic would have flushed to zero. A check
// that prune leaves is run, unless it is proved to hold, even if its result is simplified away.
#pragma once

#include "common/ir/ir.h"

// Turns complex values into pairs of reals. Afterwards only the ports, and the reinterpret nodes
// next to them, have complex dtypes. The other passes leave complex nodes alone.
bool expand_complex(Program *program, Error *error);

// Removes the nodes, loop values and inputs that no output or effect depends on.
bool prune(Program *program, Error *error);

// Likewise, but first removes the marks that only gradients need; see common/ir/marks.h.
bool prune_and_unmark(Program *program, Error *error);

// Evaluates nodes whose operands are constant, where that is quick and makes no large tensor out
// of small ones. A constant whose elements are all the same becomes a broadcast of a scalar, and a
// case with a constant selector becomes its branch. A check that fails is left to fail in the run.
bool fold_constants(Program *program, Error *error);

// Applies the exact rules in the folder rules/, and folds constants, until nothing changes.
bool simplify(Program *program, Error *error);

// Moves constant factors, scalar or one for each output channel, into the constant weights of a
// product or a convolution, and merges the constants added to its result. So an inference batch
// norm leaves one addition. It declines where a weight would overflow or underflow.
bool fold_scales(Program *program, Error *error);

// Makes equal nodes one. Loops and cases are equal if their operands and regions are.
bool share_subexpressions(Program *program, Error *error);

// Turns large constants, at any depth, into inputs, which can be split and are sent only once.
bool lift_constants(Program *program, Error *error);
