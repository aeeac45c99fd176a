// What is known about the elements that lie beyond a run-time size. See Value.sizes.
#pragma once

#include "common/ir/dim_rule.h"

// The indices from `size` on, along an axis or a label. There are none if `size` is NULL.
typedef struct {
    const Value *size; // one value stands for all that are the same size
    int axis;
} Tail;

// By value id, for a fused program.
typedef struct {
    const Value **sizes; // the value that stands for this one as a size
    Tail *filled;        // a tail whose elements all equal the value's `fills`
    Scalar *fills;
} Tails;

Tails find_tails(Arena *arena, const Program *program);

static inline bool tails_equal(Tail a, Tail b) {
    return a.size == b.size && (!a.size || a.axis == b.axis);
}

// The scalar that a limit takes as a size, or that a comparison makes a mask of. Else NULL.
Value *size_read_by(const Node *node);

// The label that a tail of an operand or a result runs along, if each of its indices is one of the
// label's. And the other way round.
Tail tail_by_label(Tail tail, const DimRule *rule, const AxisLabels *labels, const Value *value);
Tail tail_by_axis(Tail tail, const DimRule *rule, const AxisLabels *labels, const Value *value);

// The value's filled tail, if it holds `fill`.
Tail tail_filled_with(const Tails *tails, const Value *value, Scalar fill);
