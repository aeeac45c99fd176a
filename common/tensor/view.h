// Parts of a tensor. Everything is addressed by global index, whichever part a buffer holds.
#pragma once

#include "common/tensor/tensor.h"

// start <= i < end. Empty if they are equal.
typedef struct {
    int64_t start;
    int64_t end;
} Range;

typedef struct {
    int rank;
    Range at[MAX_RANK];
} Box;

Range range_intersect(Range a, Range b);
Box box_whole(Dims shape);
Box box_intersect(Box a, Box b);
Dims box_start(const Box *box);
Dims box_shape(const Box *box);

// Borrowed memory that holds some box of a tensor.
typedef struct {
    DType dtype;
    char *data; // the element whose global index is `first`
    Dims first;
    Dims strides; // in elements
} View;

View view_of_tensor(const Tensor *tensor);

// `data` holds exactly `box`, row-major.
View view_of_box(DType dtype, void *data, const Box *box);

char *view_element(const View *view, const Dims *index);

// Both views hold `box`, in memory that does not overlap.
void view_copy(const View *to, const View *from, const Box *box);
