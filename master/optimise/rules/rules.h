// The tables of exact rules.
#pragma once

#include "master/optimise/rewriter.h"

extern const Rule empty_rules[];           // tensors with no elements
extern const Rule arithmetic_rules[];      // identities and conversions
extern const Rule broadcast_rules[];       // broadcasts go as late as they can
extern const Rule reshape_rules[];         // reshapes and transposes
extern const Rule slice_rules[];           // slices, pads, concatenates and gathers
extern const Rule folding_rules[];         // nodes whose operands are constant
extern const Rule check_rules[];           // checks that cannot fail
extern const Rule decided_control_rules[]; // cases and loops whose way is known
extern const Rule region_rules[];          // what moves into and out of loops and cases
extern const Rule counted_loop_rules[];    // counters and lists, where the trips are known

// The positions of the extents other than 1.
Dims long_axes(Dims shape);

// Whether a broadcast can give the result of `mover`, which reshapes or transposes `value`.
bool broadcast_absorbs(const Value *value, const Node *mover);
