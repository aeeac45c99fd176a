// The functions that a client has registered. They are not checked until they are called.
#pragma once

#include "master/import/graph.h"

// Reference-counted.
typedef struct {
    Arena *arena;
    const FunctionDef *def;
    uint64_t serial; // no other has the same
} EagerFunction;

// Copies the definition. NULL on failure.
EagerFunction *function_create(const FunctionDef *def, Error *error);
EagerFunction *function_retain(EagerFunction *function);
void function_release(EagerFunction *function);

typedef GHashTable FunctionTable;

FunctionTable *functions_create(void);
bool functions_add(FunctionTable *table, const FunctionDef *def, Error *error); // or replace

// Calls `visit` with each name by which the node may call a function: its op, and its attributes.
void node_visit_callees(const NodeDef *node, void (*visit)(void *context, const char *name),
                        void *context);

// `own`, unless it is NULL, and all that it or the node can call. The arena keeps them.
Tensorflow__FunctionDefLibrary *functions_gather(FunctionTable *table, const NodeDef *node,
                                                 EagerFunction *own, Arena *arena);
