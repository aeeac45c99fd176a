#include "worker/codegen/cpu/panel.h"

#include "common/base/numbers.h"

#include <math.h>

enum {
    LEAST_ROWS = 24,
    MOST_STREAMING_ROWS = 64, // more have arithmetic enough to hide a walk down the columns
    STREAMED_LINES = 32,
    LEAST_STREAMED_BYTES = 2 * 1024 * 1024,
    MOST_CARRIED_BYTES = 512 * 1024,
    LEAST_TRANSPOSED_ROWS = 5,
    LEAST_TRANSPOSED_LINES = 8,
    LEAST_SOURCE_BYTES = 192 * 1024,  // less stays in the second-level cache however it lies
    LARGEST_WHOLE_BYTES = 320 * 1024, // leaves the second-level cache room for the next
    PIECE_BYTES = 256 * 1024,
    MOST_BYTES = 2 * 1024 * 1024,
    WIDEST_LINE_BYTES = 256,
};

static const double SHARED_LOAD_COST = 0.25; // of a panel's vector, to each row of a tile
static const double TRANSPOSING_COST = 8;

static int innermost_accumulating_loop(const Kernel *k) {
    return k->accumulating ? g_bit_nth_msf(k->accumulating, -1) : NO_LOOP;
}

static bool can_have_panel(const Kernel *k, const Dims *spans, const Term *term,
                           int64_t vector_loop) {
    return k->accumulating && !k->running && !has_loop(k->accumulating, vector_loop) &&
           term->kind == TERM_LOAD && !term->guard && !term->affine.dynamic &&
           has_loop(term->loops, vector_loop) && !(k->accumulating & ~term->loops) &&
           count_iterations(spans, k->accumulating & (k->accumulating - 1)) <=
               MOST_BYTES / WIDEST_LINE_BYTES;
}

static bool wants_transposing(const Kernel *k, const Dims *spans, const Term *term, int64_t loop) {
    int along = innermost_accumulating_loop(k);
    return can_have_panel(k, spans, term, loop) && is_transposed(term, loop, along) &&
           dtype_bytes(term->dtype) >= (int)sizeof(float) &&
           spans->at[along] >= LEAST_TRANSPOSED_LINES &&
           count_iterations(spans, ~term->loops) >= LEAST_TRANSPOSED_ROWS;
}

double panel_load_cost(const Kernel *k, const Dims *spans, const Term *term, int loop) {
    if (can_have_panel(k, spans, term, loop) && term->affine.steps[loop] == 1 &&
        count_iterations(spans, ~term->loops) >= LEAST_TRANSPOSED_ROWS)
        return SHARED_LOAD_COST;
    for (int t = 0; t < term->id; t++)
        if (wants_transposing(k, spans, k->terms.at[t], loop))
            return INFINITY; // there is only one panel
    if (!wants_transposing(k, spans, term, loop))
        return INFINITY;
    return SHARED_LOAD_COST + TRANSPOSING_COST / (double)count_iterations(spans, ~term->loops);
}

// Memory gives a large source fastest in order, and few rows have little else to do. So they take
// a few lines at a time across all the columns.
static bool wants_streaming(const Kernel *k, const Dims *spans, const Nest *nest,
                            const Term *term) {
    if (!can_have_panel(k, spans, term, nest->vector_loop) ||
        term->affine.steps[nest->vector_loop] != 1 || (k->accumulating & (k->accumulating - 1)))
        return false;
    int64_t rows = count_iterations(spans, ~term->loops);
    int64_t columns = spans->at[nest->vector_loop];
    int64_t line_bytes = columns * dtype_bytes(term->dtype);
    return rows > 1 && rows <= MOST_STREAMING_ROWS && columns >= 4 * nest->lanes * nest->vectors &&
           rows * line_bytes <= MOST_CARRIED_BYTES &&
           count_iterations(spans, k->accumulating) * line_bytes >= LEAST_STREAMED_BYTES;
}

static bool wants_copying(const Kernel *k, const Dims *spans, const Nest *nest, const Term *term) {
    int64_t columns = nest->vector_loop == NO_LOOP ? 1 : spans->at[nest->vector_loop];
    int64_t bytes = count_iterations(spans, k->accumulating) * columns * dtype_bytes(term->dtype);
    return can_have_panel(k, spans, term, nest->vector_loop) &&
           count_iterations(spans, ~term->loops) >= LEAST_ROWS &&
           bytes > (columns > nest->lanes * nest->vectors ? LEAST_SOURCE_BYTES
                                                          : 2 * LARGEST_WHOLE_BYTES);
}

// The innermost loop that goes from one of a factor's panels to another.
static int strip_loop(const Kernel *k, const Nest *nest, const Term *term) {
    unsigned loops = term->loops & ~k->accumulating & ~(1U << nest->vector_loop);
    return loops ? g_bit_nth_msf(loops, -1) : NO_LOOP;
}

// Whether a large factor is stored as a series of dense panels.
static bool lies_in_panels(const Kernel *k, const Dims *spans, const Nest *nest, const Term *term) {
    if (!can_have_panel(k, spans, term, nest->vector_loop) || nest->row_loop == NO_LOOP ||
        has_loop(term->loops, nest->row_loop) || strip_loop(k, nest, term) == NO_LOOP ||
        spans->at[nest->vector_loop] != nest->lanes * nest->vectors ||
        term->affine.steps[nest->vector_loop] != 1)
        return false;
    int64_t step = nest->lanes * nest->vectors;
    for (int loop = k->extents.rank - 1; loop >= 0; loop--) {
        if (has_loop(k->accumulating, loop) && term->affine.steps[loop] != step)
            return false;
        step *= has_loop(k->accumulating, loop) ? k->extents.at[loop] : 1;
    }
    return count_iterations(spans, term->loops) * dtype_bytes(term->dtype) >
           2 * LARGEST_WHOLE_BYTES;
}

static void choose_term(const Kernel *k, const Dims *spans, Nest *nest) {
    Panel *panel = &nest->panel;
    for (int t = 0; t < k->terms.count && panel->term < 0; t++) {
        if (wants_transposing(k, spans, k->terms.at[t], nest->vector_loop)) {
            panel->term = t;
            panel->transposing_loop = innermost_accumulating_loop(k);
        }
    }
    for (int t = 0; t < k->terms.count && panel->term < 0; t++) {
        panel->in_place = lies_in_panels(k, spans, nest, k->terms.at[t]);
        if (panel->in_place || wants_copying(k, spans, nest, k->terms.at[t]) ||
            wants_streaming(k, spans, nest, k->terms.at[t]))
            panel->term = t;
    }
}

static void choose_piece(const Kernel *k, const Dims *spans, Nest *nest, int64_t line_bytes) {
    Panel *panel = &nest->panel;
    int64_t loop = nest->order[nest->parallel_depth];
    int64_t piece = power_of_two_within(MAX(PIECE_BYTES / (panel->steps[loop] * line_bytes), 1));
    panel->piece_level = panel->level;
    panel->carried_rows = panel->rows;
    if (wants_streaming(k, spans, nest, k->terms.at[panel->term]) &&
        nest->order[panel->level - 1] == nest->vector_loop) {
        piece = STREAMED_LINES;
        panel->piece_level--;
        // The last few vectors may each be a tile.
        panel->carried_rows *=
            spans->at[nest->vector_loop] / (nest->lanes * nest->vectors) + nest->vectors;
    } else if (panel->lines * line_bytes <= LARGEST_WHOLE_BYTES || piece >= spans->at[loop]) {
        return;
    }
    panel->piece = piece;
    panel->lines = piece * panel->steps[loop];
    for (int t = 0; t < k->terms.count; t++)
        if (k->terms.at[t]->kind == TERM_ACCUMULATE)
            panel->carried_row_bytes +=
                nest->lanes * nest->vectors * dtype_bytes(k->terms.at[t]->dtype);
}

// A run is a line, or in a transposed source a column.
static void find_runs(const Kernel *k, Nest *nest, const Term *term, int64_t line_bytes) {
    Panel *panel = &nest->panel;
    const int64_t *steps = term->affine.steps;
    int64_t line_step = steps[innermost_accumulating_loop(k)];
    for (int64_t level = nest->parallel_depth; level < nest->depth; level++)
        if (steps[nest->order[level]] != panel->steps[nest->order[level]] * line_step)
            return;
    bool by_lines = steps[nest->vector_loop] == 1;
    if (!by_lines && line_step != 1)
        return;
    panel->runs = by_lines ? panel->lines : nest->lanes * nest->vectors;
    panel->run_bytes = panel->lines * line_bytes / panel->runs;
    panel->run_step = by_lines ? line_step : steps[nest->vector_loop];
}

void choose_panel(const Kernel *k, const Dims *spans, Nest *nest) {
    Panel *panel = &nest->panel;
    *panel = (Panel){.term = -1, .transposing_loop = NO_LOOP};
    choose_term(k, spans, nest);
    if (panel->term < 0)
        return;
    const Term *term = k->terms.at[panel->term];
    int level = 0;
    for (int inside = 0; inside < 2; inside++) {
        panel->level = level;
        for (int loop = 0; loop < spans->rank; loop++)
            if (k->extents.at[loop] > 1 && !has_loop(k->accumulating, loop) &&
                has_loop(term->loops, loop) != inside)
                nest->order[level++] = loop;
    }
    panel->lines = 1;
    for (int64_t deeper = nest->depth - 1; deeper >= nest->parallel_depth; deeper--) {
        panel->steps[nest->order[deeper]] = panel->lines;
        panel->lines *= spans->at[nest->order[deeper]];
    }
    int64_t width = nest->lanes * nest->vectors;
    int64_t line_bytes = width * dtype_bytes(term->dtype);
    panel->rows = count_iterations(spans, ~term->loops);
    panel->next = panel->in_place ? term->affine.steps[strip_loop(k, nest, term)]
                                  : width * term->affine.steps[nest->vector_loop];
    choose_piece(k, spans, nest, line_bytes);
    panel->bytes = panel->in_place ? 0 : panel->lines * line_bytes;
    find_runs(k, nest, term, line_bytes);
}
