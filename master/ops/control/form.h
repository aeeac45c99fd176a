// An edge taken apart into plain tensors, its leaves, and a form that says how they fit together.
// This is how lists and tensors with run-time sizes pass into and out of regions.
#pragma once

#include "common/formats/tensor_proto.h"
#include "master/ops/edge.h"

enum {
    RUN_TIME_LENGTH = -1
};

// All zeros is the form of no value, which has no leaves.
typedef struct Form {
    EdgeKind kind;

    // A tensor. Its leaves are itself, to its capacity, and then its run-time sizes.
    Type type;
    unsigned sized; // a bit for each axis

    // Strings or a resource. No leaves.
    Edge fixed;

    // A list. Its leaves are its length, if that is RUN_TIME_LENGTH, and then those of its element,
    // each with a new first axis of `capacity`.
    DataType dtype;
    PartialShape element_shape; // as declared
    const struct Form *element; // of no value until an element is set
    int64_t length;
    int64_t longest; // that its length can be
    int64_t capacity;
    // A small constant that all its elements equal, or NULL. The gradient of a loop keeps shapes in
    // lists, and needs them back as constants.
    const Tensor *uniform;
    int depth; // 1 for a list of tensors, 2 for a list of those, ...
} Form;

struct TensorList {
    Form form;
    Values leaves;
};

// For a leaf that the form promises.
static inline Value *leaf_at(Values leaves, int index) {
    g_assert(leaves.at && index < leaves.count);
    return leaves.at[index];
}

// The contents of an edge that is a constant of about a shape's size, or else NULL.
const Tensor *edge_small_constant(Builder *b, Edge edge);

Form form_of(Edge edge);
int form_leaf_count(const Form *form);
Values edge_leaves(Builder *b, Edge edge);
Edge edge_from_leaves(Builder *b, const Form *form, Value *const *leaves);

// The least form that can hold both. Fails with ERROR_UNSUPPORTED if there is none.
Form form_join(Builder *b, const Form *x, const Form *y);

// The same value under a form that a join gave. No value becomes zeros. Each leaf has the leading
// axes `lead`. Where `to` has the smaller capacity, the step fails unless the contents fit.
Values convert_leaves(Builder *b, Values leaves, const Form *from, const Form *to, Dims lead);
Values edge_leaves_as(Builder *b, Edge edge, const Form *form);

// Whether they are the same but for their capacities and the longest that their lists can be.
bool form_is_like(const Form *x, const Form *y);

// For forms that are alike: whether any of those grow from `x` to `next`, and whether any grow by
// more than they did from `earlier` to `earlier_next`.
bool form_grows(const Form *x, const Form *next);
bool form_grows_faster(const Form *x, const Form *next, const Form *earlier,
                       const Form *earlier_next);

// x with room to grow `times` times as it does to `next`.
Form form_extrapolate(Builder *b, const Form *x, const Form *next, int64_t times);
