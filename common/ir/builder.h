// Appends checked nodes to a region.
//
// The first failure sticks: it fills `error`, and every later call returns a harmless float32
// scalar. So a formula needs one test of `failed`, at its end, but code that indexes by a
// result's rank must test before it does.
#pragma once

#include "common/primitives/primitives.h"

struct Builder {
    Program *program;
    Region *region;
    Origin origin; // given to each new node
    Error *error;
    bool failed;

    // Computes a value of this region on the cluster, so that the rest of the program can be
    // specialised to it. The tensor belongs to the program's arena. May be NULL.
    const Tensor *(*probe)(void *context, Program *program, Value *value, Error *error);
    void *probe_context;
};

Builder builder_for(Program *program, Region *region, Error *error);

// Records a failure unless there is one already, and returns the harmless value.
Value *build_failure(Builder *builder, ErrorCode code, const char *format, ...) PRINTF_LIKE(3);

// Any primitive, exactly as primitives.h describes it. build_node returns NULL on failure.
// Run-time sizes follow the dimension rule: a result's axis takes its label's size, and what
// lies beyond a size is masked before it is combined or checked.
Node *build_node(Builder *builder, const Primitive *primitive, const Attributes *attributes,
                 Values operands, Regions regions);
Value *build(Builder *builder, const Primitive *primitive, const Attributes *attributes,
             Values operands);

// The contents of a value that is needed now, such as a shape: by plain evaluation if it is
// constant, and otherwise by the probe. NULL on failure. `role` names it for the message.
const Tensor *build_known(Builder *builder, Value *value, const char *role);

// An axis's size as an int64 scalar, whether it is fixed or known only at run time.
Value *build_size(Builder *builder, Value *x, int axis);

// x, with `size` (an int64 scalar within the capacity) as the run-time size of an axis.
Value *build_sized(Builder *builder, Value *x, int axis, Value *size);

// x with no run-time sizes: they are probed, and x is cut down to them.
Value *build_unsized(Builder *builder, Value *x);

// x at its full capacity, with no run-time sizes. The elements beyond them mean nothing.
Value *build_capacity(Builder *builder, Value *x);

// Likewise, and nothing need compute those elements. This is for readers that choose among them by
// index, where the compiler cannot see that by itself.
Value *build_limited(Builder *builder, Value *x);
