// Ops that touch files. Those that read do so while the graph is imported. Those that write leave
// an effect, which the host carries out after each step that succeeds.
#pragma once

#include "common/ir/ir.h"

// Brings one of an effect's inputs to the host. NULL on failure.
typedef struct {
    const Tensor *(*get)(const void *context, int input, Arena *arena, Error *error);
    const void *context;
} EffectInputs;

// All of it belongs to the program's arena.
typedef struct {
    bool (*perform)(const void *data, const EffectInputs *inputs, Error *error);
    const void *data;
    Values inputs;
    Origin origin;
    int first_fetch; // the importer makes the inputs fetches, after the request's own
} Effect;

typedef struct {
    bool reads; // so another import may give another program
    bool draws; // from an iterator, or starts one, so the program is good for one step
    LIST(Effect) effects;
} FileUse;
