// What a context consists of. Only this folder includes it.
#pragma once

#include "master/eager/pending.h"
#include "master/eager/recipe.h"

struct EagerContext {
    Ledger ledger;
    FunctionTable *functions;
    GHashTable *named; // from a name to its variable
    Recent *recipes;   // each entry has those that differ only in their premises
    Pending *pending;
};

// The variable of this name, which is made if there is none. Borrowed.
EagerValue *context_variable(EagerContext *context, const char *name);

// A premise's present value, in `arena`. This runs the pending steps unless the host can tell.
const Tensor *context_test(EagerContext *context, Recipe *recipe, const Fragment *fragment,
                           const GPtrArray *leaves, Arena *arena, Error *error);
