// The state that the parts of the CPU's emitter share: loops, terms, memory and prefetching.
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

    LLVMValueRef starts[MAX_RANK]; // of the loops' ranges
    LLVMValueRef finished;         // room for a tile's accumulations, if the epilogue is rolled

    bool packing; // the panel is being filled
    Emitted panel;
    LLVMValueRef tiles_begun; // where their number is kept, since the panel was filled
    LLVMValueRef lines_ahead; // of the next panel, that earlier tiles have fetched; in fixed point
    LLVMValueRef next_source; // of the next panel's first line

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

// The element of a buffer that an address without a dynamic part gives at `offset` past the tile's
// first point.
LLVMValueRef emit_pointer(Emitter *e, DType dtype, int buffer, LLVMValueRef origin, int64_t offset);

// The number of the panel's line that goes with the open accumulating loops, times `scale`.
LLVMValueRef emit_panel_line(Emitter *e, int64_t scale);

void emit_prefetch(Emitter *e, LLVMValueRef pointer);

// A product's arithmetic hides the wait for what comes next. These go after a panel is filled,
// before each row of a tile is accumulated, before a tile is, and in the innermost body. `inner`
// says, by id, which terms that body needs.
void prefetch_after_packing(Emitter *e);
void prefetch_epilogue(Emitter *e, const bool *inner);
void prefetch_before_tile(Emitter *e);
void prefetch_in_tile(Emitter *e, const bool *inner);
