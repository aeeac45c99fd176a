// Run-time sizes while a program is built. See Value.sizes and builder.h.
#pragma once

#include "common/ir/builder.h"

// An axis's run-time size, or NULL if it has none.
static inline Value *run_time_size(const Value *value, int axis) {
    return value->sizes ? value->sizes[axis] : NULL;
}

// Whether a result of this capacity would be vast, and many times its operands, as one of pairs is.
bool is_worth_probing(const Builder *builder, Values operands, Dims result);

// For a node that is about to be appended: masks its operands and gives its result sizes.
void follow_sizes(Builder *builder, Node *node);
