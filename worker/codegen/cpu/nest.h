// The CPU's loop schedule for a kernel. The innermost body works on a tile: a few vectors along one
// loop, for each of a few rows along another. A product's tile is its block of accumulators.
#pragma once

#include "worker/codegen/cpu/machine.h"
#include "worker/codegen/loops.h"

enum {
    MAX_TILE = 64, // rows times vectors
    MOST_STREAMED = 64,
};

// A load that many rows share is first copied into a dense panel, a tile's width at a time. The
// panel has a line for each point of the accumulating loops.
typedef struct {
    int64_t term;            // the load's id, or -1 for no panel
    int64_t level;           // the loops before this one are open while it is filled
    int64_t steps[MAX_RANK]; // in lines, by loop
    int64_t lines;
    int64_t bytes;
    int64_t rows;             // that read it
    int64_t transposing_loop; // along which the source lies, if not along the vectors; or NO_LOOP
    int64_t in_place;         // the source is a series of panels already, and is not copied

    // A deep panel holds only a piece of the outermost accumulating loop at a time.
    int64_t piece;       // its iterations, or 0 for all
    int64_t piece_level; // the loops before this one are open while the pieces follow each other
    int64_t carried_rows;
    int64_t carried_row_bytes; // of accumulators, which wait for the next piece

    // The source lies in runs. The next panel's are fetched while this one is read.
    int64_t runs;
    int64_t run_bytes;
    int64_t next;     // elements from one panel's source to the next's
    int64_t run_step; // in elements; 0 if the source is not so regular
} Panel;

// Plain integers throughout, so that its bytes can be hashed.
typedef struct {
    int64_t order[MAX_RANK]; // outermost first, without loops of one iteration
    int64_t depth;
    int64_t parallel_depth; // the accumulating loops are those from here on
    int64_t vector_loop;
    int64_t lanes;
    int64_t vectors;
    int64_t row_loop;
    int64_t rows;
    Bound bounds[MAX_RANK]; // by loop
    int64_t is_product;     // a tile's rows share loads
    int64_t rolls_epilogue; // what follows the accumulation is a loop over the tile's rows
    int64_t turns_epilogue; // or else it takes the rows as the lanes of its vectors
    int64_t prefetches;     // for the epilogue and the next tile
    Panel panel;
    uint64_t streamed; // a bit for each buffer that is written past the caches; the caller's choice
} Nest;

// Drops the kernel's unused terms and merges its contiguous loops, and then schedules it. `spans`
// gives each loop's usual number of iterations.
Nest nest_for(Kernel *kernel, Dims spans, const Machine *machine);

static inline bool is_streamed(const Nest *nest, int buffer) {
    return buffer < MOST_STREAMED && nest->streamed >> buffer & 1;
}

// What a kernel needs of its thread's scratch space.
int64_t nest_scratch_bytes(const Nest *nest);

// Whether a term is a load whose lanes lie a few elements apart.
bool has_short_step(const Term *term, int64_t vector_loop);

// Whether a term is a load whose lanes lie far apart, and whose rows are neighbours.
bool is_transposed(const Term *term, int64_t vector_loop, int64_t row_loop);

// Whether the rows of a tile, side by side, fill the gaps between a store's lanes.
bool is_interleaved(const Kernel *kernel, const Store *store, int64_t vector_loop,
                    int64_t row_loop);
