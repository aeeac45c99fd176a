// What a program becomes on one worker: lists of instructions whose addresses are resolved.
#pragma once

#include "worker/cpu/routine.h"
#include "worker/execute/executable.h"

typedef struct {
    char *data;
    int64_t bytes;
} Workspace;

// What one thread has to itself.
typedef struct {
    _Alignas(64) Workspace blocks;
    Workspace scratch;
    Workspace pointers;
    const Node *failed_check; // its first, in this step
    int64_t failed_element;
} Thread;

struct Executor {
    Cluster *cluster;
    Pool *pool;
    Recorder *recorder;
    KernelCache *kernels;
    Workspace memory;
    Workspace partials; // of a stage's cells
    Thread *threads;
    int64_t window_bytes;
    void *const *inputs; // of the step that is running
    void *const *outputs;
};

// Where a value's buffer is.
typedef struct {
    Place place;
    char *constant;
} Address;

typedef struct Label Label;
typedef struct Instruction Instruction;
typedef LIST(Instruction *) Instructions;

// The first member of each kind of instruction. Only an agreement can fail, and then on all ranks.
struct Instruction {
    bool (*run)(Instruction *instruction, Executor *executor, Error *error);
    Label *label; // NULL leaves it out of traces
};

// The state of turning one program into instructions.
typedef struct {
    Arena *arena;
    Executor *executor;
    const Program *program;
    int rank;
    char **constants; // by value id

    // The most that any instruction needs.
    int64_t partial_bytes;
    int64_t scratch_bytes;
    int64_t pointer_bytes;
} Assembler;

Address address_of(const Assembler *assembler, const Value *value);
char *address_resolve(const Executor *executor, const Address *address, int thread);

// The node, if there is one, supplies the texts that the event lacks.
Label *label_create(const Assembler *assembler, const Node *node, Event event);
Event label_event(Label *label);

// For a stage, or a node that has a routine.
Instruction *assemble_compute(Assembler *assembler, const Node *node, Error *error);
Instruction *assemble_copy(Assembler *assembler, const Node *node);

// The last instruction is an agreement.
bool assemble_program(Assembler *assembler, Instructions *instructions, Error *error);
bool run_instructions(Instructions instructions, Executor *executor, Error *error);
