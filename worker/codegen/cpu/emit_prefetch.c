// Hints only: an address here may lie outside every buffer.
#include "common/base/numbers.h"
#include "worker/codegen/cpu/emitter.h"

enum {
    FRACTION_BITS = 16,
    CACHE_LINE_BYTES = 64,
    SWEEP_AHEAD_BYTES = 4096,
    NEAREST_CACHE = 3, // as llvm.prefetch numbers them
    SECOND_CACHE = 2,
};

static void prefetch_into(Emitter *e, LLVMValueRef pointer, int cache) {
    LLVMTypeRef int32 = code_type(&e->code, DTYPE_I32, 1);
    LLVMValueRef reading = LLVMConstInt(int32, 0, false);
    LLVMValueRef data = LLVMConstInt(int32, 1, false);
    LLVMValueRef arguments[] = {pointer, reading, LLVMConstInt(int32, (unsigned)cache, false),
                                data};
    code_call(&e->code, "llvm.prefetch", (LLVMTypeRef[]){LLVMTypeOf(pointer)}, 1, arguments, 4);
}

void emit_prefetch(Emitter *e, LLVMValueRef pointer) {
    prefetch_into(e, pointer, NEAREST_CACHE);
}

void prefetch_masked(Emitter *e, const Affine *address, LLVMValueRef pointer) {
    for (int level = 0; level < e->nest->depth; level++)
        if (address->steps[e->nest->order[level]] == 0)
            return; // it is touched many times, so mostly in a cache
    LLVMValueRef ahead = code_index(&e->code, SWEEP_AHEAD_BYTES);
    emit_prefetch(
        e, LLVMBuildGEP2(e->builder, code_type(&e->code, DTYPE_U8, 1), pointer, &ahead, 1, ""));
}

static void prefetch_row(Emitter *e, DType dtype, int buffer, const Affine *address,
                         Emitted *emitted) {
    const Nest *nest = e->nest;
    if (address->dynamic || address->steps[nest->vector_loop] != 1 ||
        address->steps[nest->row_loop] == 0)
        return;
    int64_t lanes_in_line = CACHE_LINE_BYTES / dtype_bytes(dtype);
    for (int64_t lane = 0; lane < e->vectors * nest->lanes; lane += lanes_in_line)
        prefetch_into(e,
                      emit_pointer(e, dtype, buffer, emit_origin(e, address, emitted),
                                   address->constant + lane),
                      SECOND_CACHE);
}

void prefetch_epilogue(Emitter *e, LLVMValueRef row G_GNUC_UNUSED) {
    const Kernel *k = e->kernel;
    for (int t = 0; t < k->terms.count; t++) {
        const Term *term = k->terms.at[t];
        if (term->kind == TERM_LOAD && !e->inner[t])
            prefetch_row(e, term->dtype, term->buffer, &term->affine, &e->emitted[t]);
    }
    for (int s = 0; s < k->stores.count; s++) {
        const Store *store = &k->stores.at[s];
        if (!store_is_inner(k, store))
            prefetch_row(e, store->value->dtype, store->buffer, &store->address,
                         &e->emitted[k->terms.count + s]);
    }
}

void prefetch_after_packing(Emitter *e) {
    const Nest *nest = e->nest;
    if (nest->panel.run_step == 0)
        return;
    const Term *term = e->kernel->terms.at[nest->panel.term];
    for (int64_t level = nest->parallel_depth; level < nest->depth; level++)
        e->variables[nest->order[level]] = e->starts[nest->order[level]];
    LLVMValueRef next_columns = code_index(&e->code, nest->panel.next);
    if (nest->panel.piece && nest->panel.piece_level == nest->panel.level) {
        int64_t loop = nest->order[nest->parallel_depth];
        e->variables[loop] =
            LLVMBuildSelect(e->builder, e->is_last_piece, e->whole_start, e->ends[loop], "");
        next_columns = LLVMBuildSelect(e->builder, e->is_last_piece, next_columns,
                                       code_index(&e->code, 0), "");
    }
    LLVMValueRef origin = emit_origin(e, &term->affine, ARENA_NEW(e->arena, Emitted));
    e->next_source =
        emit_pointer(e, term->dtype, term->buffer,
                     LLVMBuildAdd(e->builder, origin, next_columns, ""), term->affine.constant);
}

// The bytes of the next panel's source that go with one row and one line of this one, in fixed
// point.
static int64_t pace(const Panel *panel) {
    return divide_up(panel->runs * panel->run_bytes << FRACTION_BITS, panel->lines * panel->rows);
}

void prefetch_before_tile(Emitter *e, LLVMValueRef earlier_rows) {
    const Panel *panel = &e->nest->panel;
    if (panel->run_step != 0)
        e->bytes_ahead = emit_times(e, earlier_rows, panel->lines * pace(panel));
}

static void prefetch_next_panel(Emitter *e) {
    const Panel *panel = &e->nest->panel;
    LLVMBuilderRef b = e->builder;
    LLVMValueRef ahead =
        LLVMBuildAdd(b, e->bytes_ahead, emit_panel_line(e, e->rows * pace(panel)), "");
    ahead = LLVMBuildLShr(b, ahead, code_index(&e->code, FRACTION_BITS), "");
    LLVMValueRef run_bytes = code_index(&e->code, panel->run_bytes);
    int64_t step = panel->run_step * dtype_bytes(e->kernel->terms.at[panel->term]->dtype);
    LLVMValueRef offset = LLVMBuildAdd(
        b, ahead, emit_times(e, LLVMBuildUDiv(b, ahead, run_bytes, ""), step - panel->run_bytes),
        "");
    int64_t bytes = e->rows * pace(panel) >> FRACTION_BITS;
    for (int64_t past = 0; past < MAX(bytes, 1); past += CACHE_LINE_BYTES) {
        LLVMValueRef at = LLVMBuildAdd(b, offset, code_index(&e->code, past), "");
        prefetch_into(
            e, LLVMBuildGEP2(b, code_type(&e->code, DTYPE_U8, 1), e->next_source, &at, 1, ""),
            SECOND_CACHE);
    }
}

// What the next tile's rows will read of a load that this one spreads across its lanes. Rows that
// are not neighbours take turns.
static void prefetch_next_rows(Emitter *e, const Term *term) {
    const Nest *nest = e->nest;
    int64_t inner = nest->order[nest->depth - 1];
    int64_t row_step = term->affine.steps[nest->row_loop];
    LLVMValueRef origin = emit_origin(e, &term->affine, &e->emitted[term->id]);
    int64_t ahead = e->rows * row_step;
    if (row_step == 1) {
        ahead += CACHE_LINE_BYTES / dtype_bytes(term->dtype) - 1;
    } else if (term->affine.steps[inner] == 1) {
        LLVMValueRef turns = code_index(&e->code, power_of_two_within(2 * e->rows - 1) - 1);
        LLVMValueRef row = LLVMBuildAnd(e->builder, e->variables[inner], turns, "");
        origin = LLVMBuildAdd(e->builder, origin, emit_times(e, row, row_step), "");
    } else {
        return;
    }
    prefetch_into(e,
                  emit_pointer(e, term->dtype, term->buffer, origin, term->affine.constant + ahead),
                  SECOND_CACHE);
}

void prefetch_in_tile(Emitter *e) {
    const Nest *nest = e->nest;
    if (nest->panel.run_step != 0)
        prefetch_next_panel(e);
    for (int t = 0; nest->prefetches && e->rows > 1 && t < e->kernel->terms.count; t++) {
        const Term *term = e->kernel->terms.at[t];
        if (e->inner[t] && term->kind == TERM_LOAD && !term->affine.dynamic &&
            has_loop(term->loops, nest->row_loop) && !has_loop(term->loops, nest->vector_loop))
            prefetch_next_rows(e, term);
    }
}
