// Editing the regions of loops and cases. In both, operand i + 1 is the argument for parameter i.
#pragma once

#include "common/ir/builder.h"

bool is_loop_or_case(const Node *node);

// The first parameter that has the same value whenever a region runs.
int first_fixed_parameter(const Node *node);

// The position in a region's results of what becomes the node's first result.
int first_region_result(const Node *node);

Values values_copy(Program *program, Values values);

// Appends a parameter or a result that comes from another position, and renumbers it.
void values_adopt(Program *program, Values *values, Value *value);

// Follows replacements to the end.
void values_resolve(Values *values);

// Puts `prefix`'s nodes first, if there is a prefix, and carries out the replacements that have
// been set on the region's values.
void region_patch(Program *program, Region *region, Region *prefix);

// Adds a fixed parameter to each of the node's regions and its argument to `operands`. Returns
// the parameter's position.
int pass_into_regions(Program *program, const Node *node, Values *operands, Value *argument);

// The same primitive with other operands, under the node's own origin. NULL on failure.
Node *build_again(Builder *b, const Node *node, Values operands);

// Replaces a node by one that takes over its regions. For `return rebuild_with(...)` in a rewriter.
bool rebuild_with(Builder *b, Node *node, Values operands);
