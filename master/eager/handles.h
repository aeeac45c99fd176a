// The values that a client holds, by the numbers that it has chosen for the ops that made them.
#pragma once

#include "master/eager/eager.h"

typedef struct {
    int64_t op;
    int64_t output;
} HandleId;

typedef GHashTable HandleTable;

HandleTable *handles_create(void);

// Holds the value, and releases any other under that id.
void handles_put(HandleTable *table, HandleId id, EagerValue *value);
EagerValue *handles_find(HandleTable *table, HandleId id, Error *error); // borrowed
void handles_drop(HandleTable *table, HandleId id);                      // if it is there
