// A compiled program as `shoal plan` shows it: a flat list, in the user's names.
#pragma once

#include "master/compile.h"

typedef struct {
    const Value *value;
    const char *name; // the user's node or port; may be NULL
    const char *op;   // may be NULL
    bool blocked;     // only a block of it exists at a time
} PlanTensor;

typedef LIST(int) Positions;

// What gives a step or an output the values that it reads.
typedef struct {
    Positions inputs;
    Positions steps;
} PlanSources;

typedef struct {
    PlanTensor tensor;
    const char *kind; // "feed", "fetch"...
    PlanSources sources;
} PlanPort;

typedef enum {
    STEP_COMPUTE,    // a kernel, a routine or a view
    STEP_COLLECTIVE, // its operand i becomes its result i
    STEP_STAGE,      // the steps one deeper, which follow, run block by block
    STEP_CONTROL,    // a loop, a case or one branch; its steps follow likewise
} PlanStepKind;

typedef struct {
    PlanStepKind kind;
    const char *what; // "kernel", or else the primitive's name
    int depth;
    const Node *node;
    LIST(PlanTensor) results;
    const char *ops; // the user's ops that it computes: "BiasAdd, Relu"
    int64_t extent;  // stage: the length of the axis that it cuts, or 0 if it cuts none...
    int64_t block;   // ...and of one block
    int64_t sheets;  // stage: how many times it goes along that axis
    PlanSources sources;
    Estimate estimate;
    int64_t live_bytes; // of the inputs, the outputs, and the stored values still to be read
} PlanStep;

typedef LIST(PlanPort) PlanPorts;

// What a worker with a GPU, or the master, does on its processor.
typedef struct {
    const char *what;
    const char *name; // may be NULL
    const char *note;
} PlanHostWork;

typedef struct {
    Target target;
    int columns;  // of its mesh; 0 if that has one axis
    bool is_solo; // worker 0 runs it alone
    Estimate estimate;
    Footprint footprint;
    PlanPorts inputs;
    PlanPorts outputs;
    LIST(PlanStep) steps;
    LIST(PlanHostWork) on_host; // empty for the CPU
} Plan;

// It belongs to the program's arena.
const Plan *plan_of(const Program *compiled, const Target *target);

// Release with g_free.
char *plan_to_text(const Plan *plan);
char *plan_to_json(const Plan *plan, bool indented);
char *plan_to_html(const Plan *plan); // one page that needs nothing else
