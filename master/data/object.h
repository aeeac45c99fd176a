// What TensorFlow passes as a variant or a resource and Shoal keeps on the host: datasets,
// iterators, optionals and packed sparse or ragged tensors. Use objects on the thread that gives
// orders.
#pragma once

#include "common/base/arena.h"

typedef enum {
    OBJECT_NOTHING, // a resource that TensorFlow wants and that Shoal has no use for
    OBJECT_RUN,     // run.h; on an edge, a tensor of objects that is its only column
    OBJECT_SPARSE,  // a Run of one element: indices, values and shape
    OBJECT_RAGGED,  // a Run of one element: row splits of int64, outermost first, and values
    OBJECT_OPTIONAL,
    OBJECT_TABLE, // a Run of one element: the keys and values of a lookup table
    OBJECT_DATASET,
    OBJECT_ITERATOR,
} ObjectKind;

// Reference-counted, and the first member of a struct that lies in its own arena.
typedef struct Object {
    ObjectKind kind;
    int references;
    Arena *arena;
} Object;

// These take and give a pointer to the whole struct, which starts as zeros.
void *object_create(ObjectKind kind, size_t bytes);
void *object_retain(void *object);
void object_release(void *object); // takes NULL

// Hands one reference to the arena, or gives it one of its own.
void *object_leave(Arena *arena, void *object);
void *object_keep(Arena *arena, void *object);

const char *object_kind_text(ObjectKind kind); // "dataset"
