// The functions of map, filter and their kin. They run as eager calls do, in a context that belongs
// to the iterator: imported once for each kind of argument, compiled, and run by the workers.
#pragma once

#include "master/data/dataset.h"

typedef struct DataFunction DataFunction;

// Copies the function that an attribute names, those that it calls, and the list of inputs that it
// has captured into the arena.
const DataFunction *data_function_create(Op *op, const char *attribute, const char *captured,
                                         Arena *arena);

// One cursor's use of a function. All zeros is a new one.
typedef struct {
    GArray *operands;    // the latest call's, so that what stays the same is uploaded once
    int64_t most;        // elements in one call; 0 until the size of a result is known
    bool goes_singly;    // the function cannot take many elements at once
    int64_t singly_left; // elements, among which one has failed
} Calls;

// Takes elements from the cursor's input, and gives as many results, held. `given` is borrowed
// until the input's next peek, and is empty at its end.
bool function_map(const DataFunction *function, Calls *calls, Cursor *cursor, int64_t wanted,
                  Span *given, Span *results, Error *error);

// One call, for all of these elements.
bool function_call(const DataFunction *function, Calls *calls, Cursor *cursor, Span given,
                   Span *results, Error *error);

void calls_clear(Calls *calls);
