// The state that the three parts of the CPU's emitter share: loops, terms and memory.
#pragma once

#include "worker/codegen/arithmetic.h"
#include "worker/codegen/cpu/nest.h"

// A place in the current tile.
typedef struct {
    int row;
    int vector;
} Point;

// What has been emitted for a term, and still dominates the code being written.
typedef struct {
    LLVMValueRef values[MAX_TILE];
    LLVMValueRef splats[MAX_TILE];
    LLVMValueRef origin; // its affine at the tile's first point, without the dynamic part
} Emitted;

typedef struct {
    Code code;
    LLVMBuilderRef builder;
    LLVMValueRef function;
    const Kernel *kernel;
    const Nest *nest;
    Arena *arena;

    LLVMValueRef *buffers;
    LLVMValueRef variables[MAX_RANK]; // of the open loops, at the tile's first point
    int rows;                         // of the current tile
    int vectors;
    LLVMValueRef mask; // of its last vector, or NULL if that is full

    bool packing;              // the panel is being filled
    LLVMValueRef panel_origin; // where its line 0 would lie
    Emitted panel;
    Emitted *emitted;          // by term id, and then for each store
    LIST(LLVMValueRef *) undo; // what to forget when a loop closes
} Emitter;

// Those of a KernelFunction.
enum {
    PARAMETER_BUFFERS,
    PARAMETER_RANGES,
    PARAMETER_FAULT,
    PARAMETER_PANEL,
    PARAMETER_COUNT,
};

int lanes_along(const Emitter *e, unsigned loops);

// NULL where all lanes count.
LLVMValueRef mask_at(const Emitter *e, Point point);

// The points at which something that depends on `loops` differs, and the i-th of them.
int count_points(const Emitter *e, unsigned loops);
Point nth_point(const Emitter *e, unsigned loops, int i);

// Fills a slot of `emitted` until the current loop closes.
LLVMValueRef remember(Emitter *e, LLVMValueRef *slot, LLVMValueRef value);
LLVMValueRef *value_slot(Emitter *e, const Term *term, Point point);

// A term's value, emitted now if need be: a vector if it depends on the vector loop, or with the
// given lanes.
LLVMValueRef emit_term(Emitter *e, const Term *term, Point point);
LLVMValueRef emit_spread(Emitter *e, const Term *term, Point point, int lanes);

// An affine's fixed part at the tile's first point, and how far `point` is from that.
LLVMValueRef emit_origin(Emitter *e, const Affine *affine, Emitted *emitted);
int64_t point_offset(const Emitter *e, const Affine *affine, Point point);

LLVMValueRef emit_load(Emitter *e, const Term *term, Point point);
void emit_store(Emitter *e, int store, Point point);

// Copies the tile's part of the panelled load into the panel.
void emit_packing(Emitter *e);
