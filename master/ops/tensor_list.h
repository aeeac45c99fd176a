// Lists of tensors, or of lists. The elements lie stacked in tensors of a fixed capacity (see
// Form), so a loop carries a list as plain values. Each function gives a new list.
#pragma once

#include "master/ops/control/form.h"
#include "master/ops/op.h"

// Its elements are not set, and read as zeros.
const TensorList *list_create(Builder *b, DataType dtype, PartialShape element_shape,
                              int64_t length);
const TensorList *list_from_rows(Builder *b, DataType dtype, Value *x);

static inline Edge list_edge(const TensorList *list) {
    return (Edge){EDGE_LIST, .list = list};
}

Value *list_length(Builder *b, const TensorList *list); // an int64 scalar

// With what `shape` adds to its element shape.
const TensorList *list_refine(Builder *b, const TensorList *list, PartialShape shape);
const TensorList *list_resize(Builder *b, const TensorList *list, int64_t length);

// An index is a scalar, or else a vector, and then the element is a tensor with a row for each.
Edge list_get(Builder *b, const TensorList *list, Value *index);
const TensorList *list_set(Builder *b, const TensorList *list, Value *index, Edge element);

// Long enough for the index. In a loop, it has room for one more element each time.
const TensorList *list_extend_to(Builder *b, const TensorList *list, Value *index);

const TensorList *list_push(Builder *b, const TensorList *list, Edge element);
const TensorList *list_pop(Builder *b, const TensorList *list, Edge *element);

Value *list_stack(Builder *b, const TensorList *list);

// Along the elements' first axis. `lengths` is an int64 vector of their sizes on it.
Value *list_concatenate(Builder *b, const TensorList *list, Value **lengths);
const TensorList *list_split(Builder *b, DataType dtype, Value *x, const int64_t *lengths,
                             int count);

const TensorList *list_zeros_like(Builder *b, const TensorList *list);
const TensorList *list_add(Builder *b, const TensorList *x, const TensorList *y);

const TensorList *op_input_list(Op *op, int input);
Value *op_output_list(Op *op, const TensorList *list); // returns NULL, for a lowering to return
