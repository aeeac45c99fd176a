#include "worker/codegen/cpu/panel.h"

#include "common/base/numbers.h"

#include <math.h>

enum {
    LEAST_ROWS = 24,
    LEAST_TRANSPOSED_ROWS = 5,
    LEAST_TRANSPOSED_LINES = 8,
    LEAST_SOURCE_BYTES = 192 * 1024, // less stays in the second-level cache however it lies
    CACHED_BYTES = 544 * 1024,
    MOST_BYTES = 2 * 1024 * 1024,
    WIDEST_LINE_BYTES = 256,
};

static const double TRANSPOSING_COST = 8;

static int innermost_accumulating_loop(const Kernel *k) {
    return k->accumulating ? g_bit_nth_msf(k->accumulating, -1) : NO_LOOP;
}

static bool can_have_panel(const Kernel *k, const Term *term, int64_t vector_loop) {
    return k->accumulating && !k->running && !has_loop(k->accumulating, vector_loop) &&
           term->kind == TERM_LOAD && !term->guard && !term->affine.dynamic &&
           has_loop(term->loops, vector_loop) && !(k->accumulating & ~term->loops);
}

static bool wants_transposing(const Kernel *k, const Dims *spans, const Term *term, int64_t loop) {
    int along = innermost_accumulating_loop(k);
    return can_have_panel(k, term, loop) && is_transposed(term, loop, along) &&
           dtype_bytes(term->dtype) >= (int)sizeof(float) &&
           spans->at[along] >= LEAST_TRANSPOSED_LINES &&
           count_iterations(spans, ~term->loops) >= LEAST_TRANSPOSED_ROWS &&
           count_iterations(spans, k->accumulating) * WIDEST_LINE_BYTES / 2 <= MOST_BYTES;
}

double transposing_panel_cost(const Kernel *k, const Dims *spans, const Term *term, int loop) {
    for (int t = 0; t < term->id; t++)
        if (wants_transposing(k, spans, k->terms.at[t], loop))
            return INFINITY; // there is only one panel
    if (!wants_transposing(k, spans, term, loop))
        return INFINITY;
    return 1 + TRANSPOSING_COST / (double)count_iterations(spans, ~term->loops);
}

int64_t widest_cached_panel(const Kernel *k, const Dims *spans) {
    return CACHED_BYTES / count_iterations(spans, k->accumulating);
}

static bool wants_copying(const Kernel *k, const Dims *spans, const Nest *nest, const Term *term) {
    int64_t column_bytes = count_iterations(spans, k->accumulating) * dtype_bytes(term->dtype);
    int64_t width = nest->lanes * nest->vectors;
    return can_have_panel(k, term, nest->vector_loop) &&
           count_iterations(spans, ~term->loops) >= LEAST_ROWS &&
           spans->at[nest->vector_loop] > width &&
           column_bytes * spans->at[nest->vector_loop] > LEAST_SOURCE_BYTES &&
           column_bytes * width <= MOST_BYTES;
}

// Whether a large factor is stored as one dense panel after another.
static bool lies_in_panels(const Kernel *k, const Dims *spans, const Nest *nest, const Term *term) {
    if (!can_have_panel(k, term, nest->vector_loop) || nest->row_loop == NO_LOOP ||
        has_loop(term->loops, nest->row_loop) || (k->accumulating & k->bounded) ||
        k->extents.at[nest->vector_loop] != nest->lanes * nest->vectors ||
        term->loops == (k->accumulating | 1U << nest->vector_loop))
        return false;
    int64_t step = 1;
    for (int loop = k->extents.rank - 1; loop >= 0; loop--) {
        if (has_loop(term->loops, loop) && term->affine.steps[loop] != step)
            return false;
        step *= has_loop(term->loops, loop) ? k->extents.at[loop] : 1;
    }
    return count_iterations(spans, term->loops) * dtype_bytes(term->dtype) > CACHED_BYTES;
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
        if (panel->in_place || wants_copying(k, spans, nest, k->terms.at[t]))
            panel->term = t;
    }
}

// A transposed source is regular if it is all of one piece.
static int64_t find_run_step(const Kernel *k, const Nest *nest, const Term *term) {
    const int64_t *steps = term->affine.steps;
    int64_t line_step = steps[innermost_accumulating_loop(k)];
    for (int64_t level = nest->parallel_depth; level < nest->depth; level++)
        if (steps[nest->order[level]] != nest->panel.steps[nest->order[level]] * line_step)
            return 0;
    if (steps[nest->vector_loop] == 1)
        return line_step;
    bool dense = line_step == 1 && steps[nest->vector_loop] == nest->panel.lines;
    return dense ? nest->lanes * nest->vectors : 0;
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
    panel->bytes = panel->in_place ? 0 : panel->lines * width * dtype_bytes(term->dtype);
    panel->next = width * (panel->in_place ? panel->lines : term->affine.steps[nest->vector_loop]);
    panel->tiles = MAX(count_iterations(spans, ~term->loops) / nest->rows, nest->vectors);
    panel->run_step = find_run_step(k, nest, term);
}
