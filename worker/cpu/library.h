// Running float32 products through oneDNN, on the calling thread. Parts of one shape share a
// primitive, and constant weights are packed once.
#pragma once

#include "worker/cpu/routine.h"

#include <dnnl.h>

enum {
    SOURCE,
    WEIGHTS,
    TARGET,
    ROLE_COUNT,
};

// Parts whose forms have the same bytes share a primitive.
typedef struct {
    dnnl_memory_desc_t memory[ROLE_COUNT];
    dnnl_dims_t low; // a convolution's padding
    dnnl_dims_t high;
} Form;

// What one part of a job asks of the library: `repeats` calls, each a step further on.
typedef struct {
    Form form;
    int64_t offsets[ROLE_COUNT]; // in elements
    int64_t repeats;
    int64_t steps[ROLE_COUNT];
} Piece;

typedef union {
    dnnl_matmul_desc_t matmul;
    dnnl_convolution_desc_t convolution;
} Operation;

typedef struct {
    // `piece` starts as zeros.
    void (*cut_piece)(const Job *job, const Box *ranges, Piece *piece);
    dnnl_status_t (*describe)(const Job *job, const Form *form, Operation *operation);
    bool always_packs; // it has no fast code for weights as they lie
} Library;

// Sets a role's memory and offset to a box of its buffer, whose axes the library takes in `order`.
void piece_set_memory(Piece *piece, const Job *job, int role, const Box *box, Dims order);

bool library_prepare(Arena *arena, const Library *library, const Job *job, Prepared *prepared,
                     Error *error);
void library_load_constants(void *state, char *const *buffers);
void library_run(void *state, const Call *call);
