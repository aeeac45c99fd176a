// The state that the parts of the CPU's emitter share, and what each offers the others.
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

// The running value of one accumulation at one point.
typedef struct {
    const Term *term;
    Point point;
    LLVMValueRef value;
} Accumulator;

typedef struct {
    Code code;
    LLVMBuilderRef builder;
    LLVMValueRef function;
    const Kernel *kernel;
    const Nest *nest;
    Arena *arena;
    const bool *inner; // by term id: the innermost body needs it
    const bool *outer; // what follows the accumulation does

    LLVMValueRef *buffers;
    LLVMValueRef variables[MAX_RANK]; // of the open loops, at the tile's first point
    int rows;                         // of the current tile
    int vectors;
    LLVMValueRef mask; // of its last vector, or NULL if that is full

    LLVMValueRef starts[MAX_RANK]; // of the loops' ranges, or of the current piece
    LLVMValueRef ends[MAX_RANK];
    LIST(Accumulator) accumulators;
    LLVMValueRef finished; // room for a tile's accumulations, if the epilogue is rolled

    bool packing; // the panel is being filled
    Emitted panel;
    LLVMValueRef is_first_piece;
    LLVMValueRef is_last_piece;
    LLVMValueRef whole_start;  // where the first piece begins
    LLVMValueRef panel_rows;   // where the rows are counted that have read this panel
    LLVMValueRef piece_rows;   // or any panel of this piece
    LLVMValueRef rows_carried; // the latter count, as the current tile began
    LLVMValueRef next_source;  // of the next panel
    LLVMValueRef bytes_ahead;  // of that, which earlier tiles have fetched; in fixed point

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

// ---- emit_terms.c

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

LLVMValueRef emit_times(Emitter *e, LLVMValueRef index, int64_t factor);

// ---- emit_memory.c

LLVMValueRef emit_load(Emitter *e, const Term *term, Point point);
void emit_store(Emitter *e, int store, Point point);

// Copies the tile's part of the panelled load into the panel.
void emit_packing(Emitter *e);

// The address of a buffer's element `origin + offset`.
LLVMValueRef emit_pointer(Emitter *e, DType dtype, int buffer, LLVMValueRef origin, int64_t offset);

// ---- emit_loops.c

// The code that runs with the loops before `level` open; the same, once any panel is filled; and
// the loop at `level` with all that it holds.
void emit_inside(Emitter *e, int level);
void emit_below_panel(Emitter *e, int level);
void emit_level(Emitter *e, int level);

// Makes the tile `size` iterations long, if the loop is one of the tile's.
void shape_tile(Emitter *e, int64_t loop, int64_t size);

// A loop that is not one of the kernel's, and runs at least once. open_loop gives its variable.
LLVMValueRef open_loop(Emitter *e, LLVMValueRef start);
void close_loop(Emitter *e, LLVMValueRef variable, LLVMValueRef next, LLVMValueRef end);

LLVMBasicBlockRef emit_block(Emitter *e, const char *name);

// ---- emit_tile.c: before the accumulating loops, inside them, and after them

void begin_tile(Emitter *e);
void emit_body(Emitter *e);
void end_tile(Emitter *e);

// ---- emit_totals.c: where vectors run along the accumulation

// Fills each accumulation's slots: one for each row, or for a turned epilogue one for each vector
// of lanes_for_rows() rows.
void combine_lanes(Emitter *e);
int lanes_for_rows(const Emitter *e);

// ---- emit_panel.c

// What follows the panel's `piece_level`, for each piece; and what follows its `level`.
void emit_pieces(Emitter *e);
void emit_with_panel(Emitter *e);

// The number of the panel's line that goes with the open accumulating loops, times `scale`.
LLVMValueRef emit_panel_line(Emitter *e, int64_t scale);

// Counts the tile's rows, and takes its accumulators up where the last piece left them.
void begin_panel_tile(Emitter *e);
void carry_accumulators(Emitter *e);

// ---- emit_prefetch.c: a product's arithmetic hides the wait for what comes next

void emit_prefetch(Emitter *e, LLVMValueRef pointer);

// Beside a masked access, from which a processor does not learn what will be wanted next.
void prefetch_masked(Emitter *e, const Affine *address, LLVMValueRef pointer);

void prefetch_after_packing(Emitter *e);
void prefetch_before_tile(Emitter *e, LLVMValueRef earlier_rows);
void prefetch_epilogue(Emitter *e, LLVMValueRef row);
void prefetch_in_tile(Emitter *e);
