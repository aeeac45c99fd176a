// Hints only: an address here may lie outside every buffer.
#include "common/base/numbers.h"
#include "worker/codegen/cpu/emitter.h"

enum {
    FRACTION_BITS = 20,
    CACHE_LINE_BYTES = 64,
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

static LLVMValueRef times(Emitter *e, LLVMValueRef x, int64_t factor) {
    return LLVMBuildMul(e->builder, x, code_index(&e->code, factor), "");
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

void prefetch_epilogue(Emitter *e, const bool *inner) {
    const Kernel *k = e->kernel;
    for (int t = 0; t < k->terms.count; t++) {
        const Term *term = k->terms.at[t];
        if (term->kind == TERM_LOAD && !inner[t])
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
    Emitted *first_line = ARENA_NEW(e->arena, Emitted);
    e->next_source =
        emit_pointer(e, term->dtype, term->buffer, emit_origin(e, &term->affine, first_line),
                     term->affine.constant + nest->panel.next);
    LLVMBuildStore(e->builder, code_index(&e->code, 0), e->tiles_begun);
}

// Of a line of the next panel, in fixed point, for each line that a tile reads of this one.
static int64_t pace(const Panel *panel) {
    return divide_up(1 << FRACTION_BITS, panel->tiles);
}

void prefetch_before_tile(Emitter *e) {
    const Panel *panel = &e->nest->panel;
    if (panel->run_step == 0)
        return;
    LLVMValueRef begun =
        LLVMBuildLoad2(e->builder, code_type(&e->code, DTYPE_I64, 1), e->tiles_begun, "");
    LLVMValueRef next = LLVMBuildAdd(e->builder, begun, code_index(&e->code, 1), "");
    LLVMValueRef last = code_index(&e->code, panel->tiles - 1);
    LLVMBuildStore(e->builder, code_combine(&e->code, COMBINE_MIN, DTYPE_I64, next, last),
                   e->tiles_begun);
    e->lines_ahead = times(e, begun, panel->lines * pace(panel));
}

static void prefetch_next_panel(Emitter *e) {
    const Nest *nest = e->nest;
    const Term *term = e->kernel->terms.at[nest->panel.term];
    LLVMBuilderRef b = e->builder;
    int bytes = dtype_bytes(term->dtype);
    LLVMValueRef line = LLVMBuildLShr(
        b, LLVMBuildAdd(b, e->lines_ahead, emit_panel_line(e, pace(&nest->panel)), ""),
        code_index(&e->code, FRACTION_BITS), "");
    int64_t line_bytes = power_of_two_within(2 * nest->lanes * nest->vectors * bytes - 1);
    LLVMValueRef within = LLVMBuildAnd(b, emit_panel_line(e, CACHE_LINE_BYTES),
                                       code_index(&e->code, line_bytes - 1), "");
    int64_t step = nest->panel.run_step * bytes;
    LLVMValueRef offset = LLVMBuildAdd(b, times(e, line, step), within, "");
    prefetch_into(
        e, LLVMBuildGEP2(b, code_type(&e->code, DTYPE_U8, 1), e->next_source, &offset, 1, ""),
        SECOND_CACHE);
}

// What the next tile's rows will read of a load that this one spreads across its lanes.
static void prefetch_next_rows(Emitter *e, const Term *term) {
    const Nest *nest = e->nest;
    int64_t inner = nest->order[nest->depth - 1];
    int64_t row_step = term->affine.steps[nest->row_loop];
    LLVMValueRef origin = emit_origin(e, &term->affine, &e->emitted[term->id]);
    int64_t ahead = e->rows * row_step;
    if (row_step == 1) {
        ahead += CACHE_LINE_BYTES / dtype_bytes(term->dtype) - 1;
    } else if (term->affine.steps[inner] == 1 && row_step == e->kernel->extents.at[inner]) {
        LLVMValueRef done = LLVMBuildSub(e->builder, e->variables[inner], e->starts[inner], "");
        origin = LLVMBuildAdd(e->builder, origin, times(e, done, e->rows - 1), "");
    } else {
        return;
    }
    prefetch_into(e,
                  emit_pointer(e, term->dtype, term->buffer, origin, term->affine.constant + ahead),
                  SECOND_CACHE);
}

void prefetch_in_tile(Emitter *e, const bool *inner) {
    const Nest *nest = e->nest;
    if (nest->panel.run_step != 0)
        prefetch_next_panel(e);
    for (int t = 0; nest->prefetches && e->rows > 1 && t < e->kernel->terms.count; t++) {
        const Term *term = e->kernel->terms.at[t];
        if (inner[t] && term->kind == TERM_LOAD && !term->affine.dynamic &&
            has_loop(term->loops, nest->row_loop) && !has_loop(term->loops, nest->vector_loop))
            prefetch_next_rows(e, term);
    }
}
