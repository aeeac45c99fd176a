// Shapes, other per-axis lists of integers, and tensor types. All are plain values.
#pragma once

#include "common/base/error.h"
#include "common/tensor/dtype.h"

enum {
    MAX_RANK = 12
};

// No tensor is larger, so sums of sizes and offsets stay far from overflow.
#define MAX_TENSOR_BYTES (INT64_C(1) << 50)

// A shape, an index, or a list of axes.
typedef struct {
    int rank;
    int64_t at[MAX_RANK];
} Dims;

#define DIMS(...)                                                                                  \
    ((Dims){.rank = sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), .at = {__VA_ARGS__}})
#define NO_DIMS ((Dims){.rank = 0})

Dims dims_filled(int rank, int64_t value);
Dims dims_sequence(int first, int end); // first, first + 1, ..., end - 1
Dims dims_slice(Dims dims, int first, int end);
Dims dims_pick(Dims dims, Dims axes);    // dims[axes[0]], dims[axes[1]], ...
Dims dims_without(Dims dims, Dims axes); // the entries at the other positions
Dims dims_broadcast(Dims a, Dims b);     // as NumPy; a's extent where they do not fit
bool dims_equal(Dims a, Dims b);
int dims_find(Dims dims, int64_t value); // its first position, or -1

// A list that outgrows MAX_RANK keeps its first entries and becomes overfull. type_check and the
// builder refuse an overfull list, so code that assembles one need not test each step.
void dims_append(Dims *dims, int64_t value);
Dims dims_join(Dims a, Dims b);
bool dims_overfull(Dims dims);

// These take shapes that type_check has accepted.
int64_t dims_product(Dims shape);
Dims dims_strides(Dims shape); // row-major, in elements
int64_t dims_offset(Dims shape, const Dims *index);

// Steps `index` through `shape` in row-major order. Returns false when it wraps to all zeros.
bool dims_advance(Dims *index, const Dims *shape);

typedef struct {
    DType dtype;
    Dims shape;
} Type;

bool type_equal(Type a, Type b);
int64_t type_bytes(Type type);

// Refuses a missing dtype, a negative extent, and more than MAX_RANK axes or MAX_TENSOR_BYTES.
bool type_check(Type type, Error *error);

// Text for messages, valid to the end of the expression: printf("%s", type_text(type).text).
typedef struct {
    char text[32 + 21 * MAX_RANK];
} ShortText;

ShortText dims_text(Dims dims); // "[2,3]"
ShortText type_text(Type type); // "float32[2,3]"
