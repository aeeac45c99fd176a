// What happens in one tile: its accumulators, its innermost body and its epilogue.
#include "common/base/numbers.h"
#include "worker/codegen/cpu/emitter.h"

enum {
    MOST_INTERLEAVED = 6,
    PAIRED_LANES = 16,
};

static unsigned accumulator_loops(const Kernel *k, const Term *term) {
    return term->loops | k->accumulating;
}

static unsigned store_loops(const Store *store) {
    return affine_loops(&store->address) | (store->guard ? store->guard->loops : 0);
}

// All values come before the first store, since a result may lie where an operand does.
static void emit_stores(Emitter *e, bool inner) {
    for (int storing = 0; storing < 2; storing++) {
        for (int s = 0; s < e->kernel->stores.count; s++) {
            const Store *store = &e->kernel->stores.at[s];
            unsigned loops = store_loops(store);
            for (int i = 0; store_is_inner(e->kernel, store) == inner && i < count_points(e, loops);
                 i++) {
                if (storing)
                    emit_store(e, s, nth_point(e, loops, i));
                else
                    emit_term(e, store->value, nth_point(e, loops, i));
            }
        }
    }
}

// By AVX-512's instruction, which takes a whole register.
static LLVMValueRef add_pairs(Emitter *e, LLVMValueRef total, LLVMValueRef x, LLVMValueRef factor) {
    LLVMTypeRef halves = LLVMVectorType(LLVMBFloatTypeInContext(e->code.context), 2 * PAIRED_LANES);
    LLVMValueRef arguments[] = {total, LLVMBuildBitCast(e->builder, x, halves, ""),
                                LLVMBuildBitCast(e->builder, factor, halves, "")};
    return code_call(&e->code, "llvm.x86.avx512bf16.dpbf16ps.512", NULL, 0, arguments, 3);
}

static void accumulate(Emitter *e, Accumulator *a) {
    const Term *term = a->term;
    int lanes = code_lanes(a->value);
    LLVMValueRef x = emit_spread(e, term->operands[0], a->point, lanes);
    LLVMValueRef factor =
        term->operands[1] ? emit_spread(e, term->operands[1], a->point, lanes) : NULL;
    LLVMValueRef next =
        term_sums_pairs(term) && lanes == PAIRED_LANES && host_machine()->multiplies_pairs
            ? add_pairs(e, a->value, x, factor)
            : code_accumulate(&e->code, term, a->value, x, factor);
    if (has_loop(e->kernel->accumulating, e->nest->vector_loop) && mask_at(e, a->point))
        next = LLVMBuildSelect(e->builder, mask_at(e, a->point), next, a->value, "");
    a->value = next;
    if (e->kernel->running)
        remember(e, value_slot(e, term, a->point), next);
}

// Term by term across a few vectors, so that their long chains of arithmetic overlap.
static void interleave(Emitter *e, const bool *wanted, bool late) {
    for (int t = 0; e->rows * e->vectors <= MOST_INTERLEAVED && t < e->kernel->terms.count; t++) {
        const Term *term = e->kernel->terms.at[t];
        for (int i = 0; wanted[t] && term->late == late && i < count_points(e, term->loops); i++)
            emit_term(e, term, nth_point(e, term->loops, i));
    }
}

void emit_body(Emitter *e) {
    prefetch_in_tile(e);
    interleave(e, e->inner, false);
    for (int i = 0; i < e->accumulators.count; i++)
        if (e->accumulators.at[i].point.vector < e->vectors)
            accumulate(e, &e->accumulators.at[i]);
    emit_stores(e, true);
}

static void start_accumulators(Emitter *e) {
    if (has_loop(e->kernel->accumulating, e->nest->vector_loop))
        e->vectors = (int)e->nest->vectors;
    for (int t = 0; t < e->kernel->terms.count; t++) {
        const Term *term = e->kernel->terms.at[t];
        unsigned loops = accumulator_loops(e->kernel, term);
        for (int i = 0; term->kind == TERM_ACCUMULATE && i < count_points(e, loops); i++) {
            LLVMValueRef identity =
                code_constant(&e->code, term->dtype, combiner_identity(term->combiner, term->dtype),
                              lanes_along(e, loops));
            LIST_PUSH(e->arena, &e->accumulators,
                      ((Accumulator){term, nth_point(e, loops, i), identity}));
        }
    }
}

static void finish_accumulators(Emitter *e) {
    if (has_loop(e->kernel->accumulating, e->nest->vector_loop))
        combine_lanes(e);
    else
        for (int i = 0; !e->kernel->running && i < e->accumulators.count; i++) {
            const Accumulator *a = &e->accumulators.at[i];
            remember(e, value_slot(e, a->term, a->point), a->value);
        }
    e->accumulators.count = 0;
}

// A loop over the tile's rows, whose body sees a tile of one row and nothing emitted before.
static void for_each_row(Emitter *e, void (*emit_row)(Emitter *e, LLVMValueRef row)) {
    int64_t loop = e->nest->row_loop;
    LLVMValueRef first = e->variables[loop];
    Emitted *emitted = e->emitted;
    int rows = e->rows;
    LLVMValueRef row = open_loop(e, code_index(&e->code, 0));
    e->variables[loop] = LLVMBuildAdd(e->builder, first, row, "");
    e->emitted = ARENA_ARRAY(e->arena, Emitted, e->kernel->terms.count + e->kernel->stores.count);
    e->rows = 1;
    emit_row(e, row);
    e->variables[loop] = first;
    e->emitted = emitted;
    e->rows = rows;
    close_loop(e, row, LLVMBuildNSWAdd(e->builder, row, code_index(&e->code, 1), ""),
               code_index(&e->code, rows));
}

// Where the `number`th accumulation of the kernel waits for a rolled epilogue.
static LLVMValueRef finished_place(Emitter *e, const Term *term, int number, LLVMValueRef row,
                                   int vector) {
    const Nest *nest = e->nest;
    LLVMValueRef at[] = {has_loop(term->loops, nest->row_loop) ? row : code_index(&e->code, 0),
                         code_index(&e->code, number * nest->vectors + vector)};
    return LLVMBuildGEP2(e->builder, LLVMGetElementType(LLVMGetAllocatedType(e->finished)),
                         e->finished, at, 2, "");
}

static void emit_epilogue_row(Emitter *e, LLVMValueRef row) {
    for (int t = 0, number = 0; t < e->kernel->terms.count; t++) {
        const Term *term = e->kernel->terms.at[t];
        for (int i = 0; term->kind == TERM_ACCUMULATE && i < count_points(e, term->loops); i++) {
            LLVMTypeRef type = code_type(&e->code, term->dtype, lanes_along(e, term->loops));
            *value_slot(e, term, (Point){0, i}) =
                LLVMBuildLoad2(e->builder, type, finished_place(e, term, number, row, i), "");
        }
        number += term->kind == TERM_ACCUMULATE;
    }
    interleave(e, e->outer, true);
    emit_stores(e, false);
}

// The epilogue sees a tile of one row, whose lanes are this tile's rows.
static void emit_turned_epilogue(Emitter *e) {
    Emitter tile = *e;
    Nest turned = *e->nest;
    turned.vector_loop = turned.row_loop;
    turned.row_loop = NO_LOOP;
    turned.lanes = lanes_for_rows(e);
    turned.vectors = divide_up(e->rows, turned.lanes);
    e->nest = &turned;
    e->emitted = ARENA_ARRAY(e->arena, Emitted, e->kernel->terms.count + e->kernel->stores.count);
    for (int t = 0; t < e->kernel->terms.count; t++)
        if (e->kernel->terms.at[t]->kind == TERM_ACCUMULATE)
            e->emitted[t] = tile.emitted[t];
    e->rows = 1;
    shape_tile(e, turned.vector_loop, tile.rows);
    emit_stores(e, false);
    tile.undo = e->undo;
    *e = tile;
}

static void emit_epilogue(Emitter *e) {
    if (e->nest->turns_epilogue && e->rows > 1) {
        emit_turned_epilogue(e);
        return;
    }
    if (!e->nest->rolls_epilogue || e->rows == 1) {
        emit_stores(e, false);
        return;
    }
    for (int t = 0, number = 0; t < e->kernel->terms.count; t++) {
        const Term *term = e->kernel->terms.at[t];
        for (int i = 0; term->kind == TERM_ACCUMULATE && i < count_points(e, term->loops); i++) {
            Point point = nth_point(e, term->loops, i);
            LLVMValueRef row = code_index(&e->code, point.row);
            LLVMBuildStore(e->builder, *value_slot(e, term, point),
                           finished_place(e, term, number, row, point.vector));
        }
        number += term->kind == TERM_ACCUMULATE;
    }
    for_each_row(e, emit_epilogue_row);
}

// Unless the panel has pieces, it is always the last. Returns where the code goes on, or NULL.
static LLVMBasicBlockRef if_last_piece(Emitter *e) {
    if (!e->nest->panel.piece)
        return NULL;
    LLVMBasicBlockRef last = emit_block(e, "last");
    LLVMBasicBlockRef after = emit_block(e, "after");
    LLVMBuildCondBr(e->builder, e->is_last_piece, last, after);
    LLVMPositionBuilderAtEnd(e->builder, last);
    return after;
}

static void end_if(Emitter *e, LLVMBasicBlockRef after) {
    if (!after)
        return;
    LLVMBuildBr(e->builder, after);
    LLVMPositionBuilderAtEnd(e->builder, after);
}

void begin_tile(Emitter *e) {
    if (e->nest->prefetches && e->rows > 1) {
        LLVMBasicBlockRef after = if_last_piece(e);
        for_each_row(e, prefetch_epilogue);
        end_if(e, after);
    }
    start_accumulators(e);
    if (e->nest->panel.term >= 0)
        begin_panel_tile(e);
}

void end_tile(Emitter *e) {
    if (e->nest->panel.piece)
        carry_accumulators(e);
    finish_accumulators(e);
    LLVMBasicBlockRef after = if_last_piece(e);
    emit_epilogue(e);
    end_if(e, after);
}
