// A serialised tf.Example, read where it lies: unpacking it would take most of a pipeline's time.
//
//     Example {1: Features}    Features {1: Entry...}    Entry {1: key, 2: Feature}
//     Feature {1: strings, or 2: floats, or 3: integers}, each of which is {1: value...}
#pragma once

#include "common/tensor/strings.h"

// What an example has under one key. All zeros is nothing.
typedef struct {
    Bytes list;  // of values, serialised
    DType dtype; // int64, float32, or DTYPE_NONE for strings
    bool exists;
} Stored;

// Where a key's feature is to go, or NULL if it is not wanted.
typedef Stored *StoredFinder(void *context, Bytes key);

// False if it is malformed. Of examples that are joined end to end, later keys win.
bool example_read(Bytes example, StoredFinder *find, void *context);

// Returns how many values there are, or -1 if they are malformed. Unless `cells` is NULL, it stores
// them there; strings are Bytes within the example.
int64_t stored_values(const Stored *stored, void *cells);
