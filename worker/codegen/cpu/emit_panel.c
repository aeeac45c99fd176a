// A panel is filled and then read by many tiles. A deep one comes in pieces, and between those each
// tile's accumulators wait in the scratch space, after the panel.
#include "worker/codegen/cpu/emitter.h"

LLVMValueRef emit_panel_line(Emitter *e, int64_t scale) {
    const Nest *nest = e->nest;
    LLVMValueRef line = code_index(&e->code, 0);
    for (int64_t level = nest->parallel_depth; level < nest->depth; level++) {
        int64_t loop = nest->order[level];
        LLVMValueRef count = LLVMBuildSub(e->builder, e->variables[loop], e->starts[loop], "");
        line = LLVMBuildAdd(e->builder, line, emit_times(e, count, nest->panel.steps[loop] * scale),
                            "");
    }
    return line;
}

// The accumulating loops, with a tile whose rows are those of a transposition, if it has any.
static void fill_panel(Emitter *e) {
    const Nest *nest = e->nest;
    int rows = e->rows;
    Nest filling = *nest;
    filling.row_loop = nest->panel.transposing_loop;
    filling.rows = nest->lanes;
    e->nest = &filling;
    e->packing = true;
    emit_level(e, (int)nest->parallel_depth);
    e->packing = false;
    e->nest = nest;
    e->rows = rows;
}

void emit_with_panel(Emitter *e) {
    if (!e->nest->panel.in_place)
        fill_panel(e);
    prefetch_after_packing(e);
    LLVMBuildStore(e->builder, code_index(&e->code, 0), e->panel_rows);
    emit_below_panel(e, (int)e->nest->panel.level);
}

void emit_pieces(Emitter *e) {
    const Nest *nest = e->nest;
    int64_t loop = nest->order[nest->parallel_depth];
    LLVMValueRef start = e->whole_start = e->starts[loop];
    LLVMValueRef end = e->ends[loop];
    LLVMValueRef first = open_loop(e, start);
    LLVMValueRef next =
        LLVMBuildNSWAdd(e->builder, first, code_index(&e->code, nest->panel.piece), "");
    e->is_first_piece = LLVMBuildICmp(e->builder, LLVMIntEQ, first, start, "");
    e->is_last_piece = LLVMBuildICmp(e->builder, LLVMIntSGE, next, end, "");
    e->starts[loop] = first;
    e->ends[loop] = LLVMBuildSelect(e->builder, e->is_last_piece, end, next, "");
    LLVMBuildStore(e->builder, code_index(&e->code, 0), e->piece_rows);
    if (nest->panel.piece_level == nest->panel.level)
        emit_with_panel(e);
    else
        emit_below_panel(e, (int)nest->panel.piece_level);
    e->starts[loop] = start;
    e->ends[loop] = end;
    close_loop(e, first, next, end);
}

// Moves each accumulator of the tile to its waiting place, or from there.
static void visit_carried(Emitter *e, bool storing) {
    const Panel *panel = &e->nest->panel;
    LLVMBuilderRef b = e->builder;
    LLVMValueRef tile = emit_times(e, e->rows_carried, panel->carried_row_bytes);
    int64_t offset = panel->bytes;
    for (int i = 0; i < e->accumulators.count; i++) {
        Accumulator *a = &e->accumulators.at[i];
        LLVMValueRef at = LLVMBuildAdd(b, tile, code_index(&e->code, offset), "");
        LLVMValueRef place = LLVMBuildGEP2(b, code_type(&e->code, DTYPE_U8, 1),
                                           LLVMGetParam(e->function, PARAMETER_PANEL), &at, 1, "");
        LLVMValueRef access = storing ? LLVMBuildStore(b, a->value, place)
                                      : LLVMBuildLoad2(b, LLVMTypeOf(a->value), place, "");
        LLVMSetAlignment(access, 1);
        if (!storing)
            a->value = LLVMBuildSelect(b, e->is_first_piece, a->value, access, "");
        offset += (int64_t)code_lanes(a->value) * dtype_bytes(a->term->dtype);
    }
}

// Adds the tile's rows to a counter, and returns what it was.
static LLVMValueRef count_rows(Emitter *e, LLVMValueRef counter) {
    LLVMBuilderRef b = e->builder;
    LLVMValueRef before = LLVMBuildLoad2(b, code_type(&e->code, DTYPE_I64, 1), counter, "");
    LLVMBuildStore(b, LLVMBuildAdd(b, before, code_index(&e->code, e->rows), ""), counter);
    return before;
}

void begin_panel_tile(Emitter *e) {
    prefetch_before_tile(e, count_rows(e, e->panel_rows));
    if (!e->nest->panel.piece)
        return;
    e->rows_carried = count_rows(e, e->piece_rows);
    visit_carried(e, false);
}

void carry_accumulators(Emitter *e) {
    visit_carried(e, true);
}
