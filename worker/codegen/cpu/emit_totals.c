// Combines the lanes of a tile's accumulators. Two rows share each shuffle, then four, and so on,
// so a row costs about three instructions. Its terms meet in the same tree however many rows there
// are.
#include "common/base/numbers.h"
#include "worker/codegen/cpu/emitter.h"

// Vectors that hold the rows in order, with `width` neighbouring lanes for each.
typedef struct {
    LLVMValueRef at[MAX_TILE];
    int count;
    int width;
} Totals;

static void halve_width(Emitter *e, const Term *term, Totals *totals) {
    int half = totals->width / 2;
    int lanes = code_lanes(totals->at[0]) / (totals->count == 1 ? 2 : 1);
    int low[MAX_LANES];
    int high[MAX_LANES];
    for (int lane = 0; lane < lanes; lane++) {
        low[lane] = lane / half * totals->width + lane % half;
        high[lane] = low[lane] + half;
    }
    for (int i = 0; i < totals->count; i += 2) {
        LLVMValueRef first = totals->at[i];
        LLVMValueRef second = totals->at[MIN(i + 1, totals->count - 1)];
        LLVMValueRef lows = code_shuffle(&e->code, first, second, low, lanes);
        LLVMValueRef highs = code_shuffle(&e->code, first, second, high, lanes);
        totals->at[i / 2] = code_combine(&e->code, term->combiner, term->dtype, lows, highs);
    }
    totals->count = (int)divide_up(totals->count, 2);
    totals->width = half;
}

// An accumulation's accumulators follow each other, row by row.
static Totals total_rows(Emitter *e, const Accumulator *a, int rows) {
    const Term *term = a->term;
    Totals totals = {.count = rows, .width = (int)e->nest->lanes};
    for (int row = 0; row < rows; row++, a += e->nest->vectors) {
        totals.at[row] = a->value;
        for (int next = 1; next < e->nest->vectors; next++)
            totals.at[row] =
                code_combine(&e->code, term->combiner, term->dtype, totals.at[row], a[next].value);
    }
    while (totals.width > 1)
        halve_width(e, term, &totals);
    return totals;
}

int lanes_for_rows(const Emitter *e) {
    return (int)MIN(e->nest->lanes, power_of_two_within(2 * e->rows - 1));
}

void combine_lanes(Emitter *e) {
    for (int i = 0; i < e->accumulators.count;) {
        const Term *term = e->accumulators.at[i].term;
        int rows = count_points(e, term->loops);
        Totals totals = total_rows(e, &e->accumulators.at[i], rows);
        i += rows * (int)e->nest->vectors;
        if (e->nest->turns_epilogue || rows == 1) {
            for (int vector = 0; vector < totals.count; vector++)
                remember(e, &e->emitted[term->id].values[vector], totals.at[vector]);
            continue;
        }
        for (int row = 0; row < rows; row++) {
            int lane = row % lanes_for_rows(e);
            remember(e, value_slot(e, term, (Point){row, 0}),
                     code_shuffle(&e->code, totals.at[row / lanes_for_rows(e)], NULL, &lane, 1));
        }
    }
}
