// The passes that come after partitioning, in their order.
#pragma once

#include "master/compile.h"

// Gives each value that must be stored a fusion, which computes all else that it needs on the way.
// Afterwards the only other nodes are routines, concatenations, views, constants, collectives and
// control.
bool fuse(Program *program, Error *error);

// Makes one kernel, with several results, of fusions that loop over the same elements.
bool merge_kernels(Program *program, Error *error);

// For a GPU: makes one kernel of fusions that work row by row, even if a row's reduction is spread
// back over the row. Such a kernel cannot be cut along its rows.
bool merge_rows(Program *program, Error *error);

// On a CPU, ends kernels' loops at run-time sizes, so that they do no work for the rest of a
// capacity.
bool limit_loops(Program *program, const Target *target, Error *error);

// Groups nodes that share a label into stages, which run block by block and on all threads.
bool form_stages(Program *program, const Target *target, Error *error);

// Orders each region for a low peak of memory, with updates last, and places its collectives as
// overlap.h says.
bool order_nodes(Program *program, const Target *target, Error *error);

// Gives each stored value a place. A loop's values, a case's results, a scatter's base and an
// updated variable stay in one place; a copy stands where that would overwrite what is needed.
// Nothing is written into a variable until every check of the step has run.
bool plan_memory(Program *program, const Target *target, Error *error);

// Calls visit on every region but those of fusions and stages, inner regions first.
void for_each_region(Region *region, void (*visit)(Region *region, void *context), void *context);
