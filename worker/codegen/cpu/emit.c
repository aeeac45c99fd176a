// The loops. No optimisation runs on the result, so accumulators are phi nodes from the start, and
// what does not change in a loop is emitted before it.
#include "worker/codegen/cpu/emit.h"

#include "common/base/numbers.h"
#include "worker/codegen/cpu/emitter.h"
#include "worker/codegen/cpu/stretches.h"

enum {
    MOST_UNROLLED = 7, // iterations of an innermost accumulating loop
    MOST_INTERLEAVED = 4,
    LEAST_DIVIDED_TILES = 8, // shorter loops are not worth a copy for each stretch
    MOST_STRETCHES = 5,
};

// The running value of one accumulation at one point.
typedef struct {
    const Term *term;
    Point point;
    LLVMValueRef value;
} Accumulator;

typedef struct {
    Emitter e;
    bool *inner; // by term id: the innermost body needs it
    bool *outer; // what follows the accumulation does
    LIST(Accumulator) accumulators;
} Loops;

static void emit_level(Loops *l, int level);

static unsigned accumulator_loops(const Kernel *k, const Term *term) {
    return term->loops | k->accumulating;
}

static unsigned store_loops(const Store *store) {
    return affine_loops(&store->address) | (store->guard ? store->guard->loops : 0);
}

static void forget_since(Emitter *e, int mark) {
    while (e->undo.count > mark)
        *e->undo.at[--e->undo.count] = NULL;
}

static void hoist(Loops *l, int level) {
    Emitter *e = &l->e;
    unsigned closed = 0;
    for (int deeper = level; deeper < e->nest->depth; deeper++)
        closed |= 1U << e->nest->order[deeper];
    for (int t = 0; t < e->kernel->terms.count; t++) {
        const Term *term = e->kernel->terms.at[t];
        for (int i = 0; l->inner[t] && !term->late && !(term->loops & closed) &&
                        i < count_points(e, term->loops);
             i++)
            emit_term(e, term, nth_point(e, term->loops, i));
    }
}

// All values come before the first store, since a result may lie where an operand does.
static void emit_stores(Loops *l, bool inner) {
    Emitter *e = &l->e;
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

static void accumulate(Emitter *e, Accumulator *a) {
    const Term *term = a->term;
    int lanes = code_lanes(a->value);
    LLVMValueRef x = emit_spread(e, term->operands[0], a->point, lanes);
    LLVMValueRef factor =
        term->operands[1] ? emit_spread(e, term->operands[1], a->point, lanes) : NULL;
    LLVMValueRef next = code_accumulate(&e->code, term, a->value, x, factor);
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

static void emit_body(Loops *l) {
    prefetch_in_tile(&l->e, l->inner);
    interleave(&l->e, l->inner, false);
    for (int i = 0; i < l->accumulators.count; i++)
        if (l->accumulators.at[i].point.vector < l->e.vectors)
            accumulate(&l->e, &l->accumulators.at[i]);
    emit_stores(l, true);
}

static void start_accumulators(Loops *l) {
    Emitter *e = &l->e;
    if (has_loop(e->kernel->accumulating, e->nest->vector_loop))
        e->vectors = (int)e->nest->vectors;
    for (int t = 0; t < e->kernel->terms.count; t++) {
        const Term *term = e->kernel->terms.at[t];
        unsigned loops = accumulator_loops(e->kernel, term);
        for (int i = 0; term->kind == TERM_ACCUMULATE && i < count_points(e, loops); i++) {
            LLVMValueRef identity =
                code_constant(&e->code, term->dtype, combiner_identity(term->combiner, term->dtype),
                              lanes_along(e, loops));
            LIST_PUSH(e->arena, &l->accumulators,
                      ((Accumulator){term, nth_point(e, loops, i), identity}));
        }
    }
}

static LLVMValueRef combine_lanes(Emitter *e, const Term *term, LLVMValueRef x) {
    int picks[MAX_LANES];
    for (int lane = 0; lane < MAX_LANES; lane++)
        picks[lane] = lane;
    for (int half = code_lanes(x) / 2; half > 0; half /= 2)
        x = code_combine(&e->code, term->combiner, term->dtype,
                         code_shuffle(&e->code, x, NULL, picks, half),
                         code_shuffle(&e->code, x, NULL, picks + half, half));
    return x;
}

static void finish_accumulators(Loops *l) {
    Emitter *e = &l->e;
    bool across_lanes = has_loop(e->kernel->accumulating, e->nest->vector_loop);
    int run = across_lanes ? (int)e->nest->vectors : 1;
    for (int i = 0; !e->kernel->running && i < l->accumulators.count; i += run) {
        const Accumulator *a = &l->accumulators.at[i];
        LLVMValueRef total = a->value;
        for (int next = 1; next < run; next++)
            total = code_combine(&e->code, a->term->combiner, a->term->dtype, total, a[next].value);
        remember(e, value_slot(e, a->term, a->point),
                 across_lanes ? combine_lanes(e, a->term, total) : total);
    }
    l->accumulators.count = 0;
}

static LLVMValueRef phi_of(Emitter *e, LLVMValueRef value, LLVMBasicBlockRef from) {
    LLVMValueRef phi = LLVMBuildPhi(e->builder, LLVMTypeOf(value), "");
    LLVMAddIncoming(phi, &value, &from, 1);
    return phi;
}

// A loop over the tile's rows, whose body sees a tile of one row and nothing emitted before.
static void for_each_row(Loops *l, void (*emit_row)(Loops *l, LLVMValueRef row)) {
    Emitter *e = &l->e;
    int64_t loop = e->nest->row_loop;
    LLVMValueRef first = e->variables[loop];
    Emitted *emitted = e->emitted;
    int rows = e->rows;
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
    LLVMBasicBlockRef body = LLVMAppendBasicBlockInContext(e->code.context, e->function, "row");
    LLVMBuildBr(e->builder, body);

    LLVMPositionBuilderAtEnd(e->builder, body);
    LLVMValueRef row = phi_of(e, code_index(&e->code, 0), before);
    e->variables[loop] = LLVMBuildAdd(e->builder, first, row, "");
    e->emitted = ARENA_ARRAY(e->arena, Emitted, e->kernel->terms.count + e->kernel->stores.count);
    e->rows = 1;
    emit_row(l, row);
    e->variables[loop] = first;
    e->emitted = emitted;
    e->rows = rows;

    LLVMValueRef next = LLVMBuildNSWAdd(e->builder, row, code_index(&e->code, 1), "");
    LLVMBasicBlockRef last = LLVMGetInsertBlock(e->builder);
    LLVMBasicBlockRef after = LLVMAppendBasicBlockInContext(e->code.context, e->function, "after");
    LLVMValueRef more = LLVMBuildICmp(e->builder, LLVMIntSLT, next, code_index(&e->code, rows), "");
    LLVMBuildCondBr(e->builder, more, body, after);
    LLVMAddIncoming(row, &next, &last, 1);
    LLVMPositionBuilderAtEnd(e->builder, after);
}

static void prefetch_row(Loops *l, LLVMValueRef row G_GNUC_UNUSED) {
    prefetch_epilogue(&l->e, l->inner);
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

static void emit_epilogue_row(Loops *l, LLVMValueRef row) {
    Emitter *e = &l->e;
    for (int t = 0, number = 0; t < e->kernel->terms.count; t++) {
        const Term *term = e->kernel->terms.at[t];
        for (int i = 0; term->kind == TERM_ACCUMULATE && i < count_points(e, term->loops); i++) {
            LLVMTypeRef type = code_type(&e->code, term->dtype, lanes_along(e, term->loops));
            *value_slot(e, term, (Point){0, i}) =
                LLVMBuildLoad2(e->builder, type, finished_place(e, term, number, row, i), "");
        }
        number += term->kind == TERM_ACCUMULATE;
    }
    interleave(e, l->outer, true);
    emit_stores(l, false);
}

static void emit_epilogue(Loops *l) {
    Emitter *e = &l->e;
    if (!e->nest->rolls_epilogue || e->rows == 1) {
        emit_stores(l, false);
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
    for_each_row(l, emit_epilogue_row);
}

// The accumulating loops, with a tile whose rows are those of a transposition, if it has any.
static void fill_panel(Loops *l) {
    Emitter *e = &l->e;
    const Nest *nest = e->nest;
    int rows = e->rows;
    Nest filling = *nest;
    filling.row_loop = nest->panel.transposing_loop;
    filling.rows = nest->lanes;
    e->nest = &filling;
    e->packing = true;
    if (!nest->panel.in_place)
        emit_level(l, (int)nest->parallel_depth);
    e->packing = false;
    e->nest = nest;
    e->rows = rows;
    prefetch_after_packing(e);
}

// The code that runs with the loops before `level` open.
static void emit_inside(Loops *l, int level) {
    const Nest *nest = l->e.nest;
    int mark = l->e.undo.count;
    bool accumulates = level == nest->parallel_depth;
    if (nest->panel.term >= 0 && level == nest->panel.level)
        fill_panel(l);
    if (level < nest->depth)
        hoist(l, level);
    if (accumulates) {
        if (nest->prefetches && l->e.rows > 1)
            for_each_row(l, prefetch_row);
        prefetch_before_tile(&l->e);
        start_accumulators(l);
    }
    if (level < nest->depth)
        emit_level(l, level);
    else
        emit_body(l);
    if (accumulates) {
        finish_accumulators(l);
        emit_epilogue(l);
    }
    forget_since(&l->e, mark);
}

static void emit_iteration(Loops *l, int level, LLVMValueRef variable) {
    Emitter *e = &l->e;
    e->variables[e->nest->order[level]] = variable;
    if (!e->packing) {
        emit_inside(l, level + 1);
    } else if (level + 1 < e->nest->depth) {
        emit_level(l, level + 1);
    } else {
        int mark = e->undo.count;
        emit_packing(e);
        forget_since(e, mark);
    }
}

static LLVMValueRef lanes_below(Emitter *e, LLVMValueRef count) {
    int lanes = (int)e->nest->lanes;
    count = LLVMBuildTrunc(e->builder, count, code_type(&e->code, DTYPE_I32, 1), "");
    return LLVMBuildICmp(e->builder, LLVMIntSLT, code_ramp(&e->code, DTYPE_I32, 1, lanes),
                         code_splat(&e->code, count, lanes), "");
}

// for (variable = start; variable < end; variable += step), masking what lies past `end` if asked.
static void emit_loop(Loops *l, int level, LLVMValueRef start, LLVMValueRef end, int64_t step,
                      bool masks) {
    Emitter *e = &l->e;
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
    LLVMBasicBlockRef body = LLVMAppendBasicBlockInContext(e->code.context, e->function, "loop");
    LLVMBasicBlockRef after = LLVMAppendBasicBlockInContext(e->code.context, e->function, "after");
    bool may_skip = !LLVMIsConstant(end);
    if (may_skip)
        LLVMBuildCondBr(e->builder, LLVMBuildICmp(e->builder, LLVMIntSLT, start, end, ""), body,
                        after);
    else
        LLVMBuildBr(e->builder, body);

    LLVMPositionBuilderAtEnd(e->builder, body);
    int count = l->accumulators.count;
    LLVMValueRef *entering = ARENA_ARRAY(e->arena, LLVMValueRef, count);
    LLVMValueRef *phis = ARENA_ARRAY(e->arena, LLVMValueRef, count);
    LLVMValueRef variable = phi_of(e, start, before);
    for (int i = 0; i < count; i++) {
        entering[i] = l->accumulators.at[i].value;
        phis[i] = l->accumulators.at[i].value = phi_of(e, entering[i], before);
    }
    if (masks)
        e->mask = lanes_below(e, LLVMBuildSub(e->builder, end, variable, ""));
    emit_iteration(l, level, variable);
    LLVMValueRef next = LLVMBuildNSWAdd(e->builder, variable, code_index(&e->code, step), "");
    LLVMBasicBlockRef last = LLVMGetInsertBlock(e->builder);
    LLVMBuildCondBr(e->builder, LLVMBuildICmp(e->builder, LLVMIntSLT, next, end, ""), body, after);
    LLVMAddIncoming(variable, &next, &last, 1);

    LLVMMoveBasicBlockAfter(after, last);
    LLVMPositionBuilderAtEnd(e->builder, after);
    for (int i = 0; i < count; i++) {
        LLVMValueRef *value = &l->accumulators.at[i].value;
        LLVMAddIncoming(phis[i], value, &last, 1);
        if (may_skip) {
            *value = phi_of(e, *value, last);
            LLVMAddIncoming(*value, &entering[i], &before, 1);
        }
    }
}

// Makes the tile `size` iterations long, if the loop is one of the tile's.
static void shape_tile(Emitter *e, int64_t loop, int64_t size) {
    if (loop == e->nest->row_loop)
        e->rows = (int)size;
    if (loop != e->nest->vector_loop)
        return;
    int64_t spare = size % e->nest->lanes;
    e->vectors = (int)divide_up(size, e->nest->lanes);
    e->mask = spare ? lanes_below(e, code_index(&e->code, spare)) : NULL;
}

static LLVMValueRef emit_bound(Emitter *e, Bound bound, int end) {
    LLVMTypeRef int64 = code_type(&e->code, DTYPE_I64, 1);
    LLVMValueRef at = code_index(&e->code, 2 * bound.label + end);
    LLVMValueRef pointer =
        LLVMBuildGEP2(e->builder, int64, LLVMGetParam(e->function, PARAMETER_RANGES), &at, 1, "");
    return LLVMBuildMul(e->builder, LLVMBuildLoad2(e->builder, int64, pointer, ""),
                        code_index(&e->code, bound.scale), "");
}

// Whole tiles, and then single rows or vectors.
static void emit_bounded_level(Loops *l, int level, int64_t tile) {
    Emitter *e = &l->e;
    int64_t loop = e->nest->order[level];
    LLVMValueRef start = e->starts[loop];
    LLVMValueRef end = emit_bound(e, e->nest->bounds[loop], 1);
    LLVMValueRef spare = LLVMBuildURem(e->builder, LLVMBuildSub(e->builder, end, start, ""),
                                       code_index(&e->code, tile), "");
    LLVMValueRef middle = LLVMBuildSub(e->builder, end, spare, "");
    emit_loop(l, level, start, middle, tile, false);
    int64_t single = loop == e->nest->vector_loop ? e->nest->lanes : 1;
    shape_tile(e, loop, single);
    if (tile > 1)
        emit_loop(l, level, middle, end, single, single > 1);
}

// Tiles from `first` up to `end`, with the conditions that are the same over all of them as
// constants.
static void emit_stretch(Loops *l, int level, int64_t tile, int64_t first, int64_t end) {
    Emitter *e = &l->e;
    int64_t loop = e->nest->order[level];
    int mark = e->undo.count;
    for (int t = 0; t < e->kernel->terms.count; t++) {
        const Term *term = e->kernel->terms.at[t];
        Verdict verdict = condition_over(term, loop, (Range){first * tile, end * tile});
        for (int i = 0; verdict != VERDICT_MIXED && i < count_points(e, term->loops); i++)
            remember(e, value_slot(e, term, nth_point(e, term->loops, i)),
                     code_constant(&e->code, DTYPE_BOOL, (Scalar){.bits = verdict == VERDICT_TRUE},
                                   lanes_along(e, term->loops)));
    }
    bool unrolls = level == e->nest->depth - 1 && level >= e->nest->parallel_depth && !e->packing;
    if (end - first > (unrolls ? MOST_UNROLLED : 1))
        emit_loop(l, level, code_index(&e->code, first * tile), code_index(&e->code, end * tile),
                  tile, false);
    else
        for (int64_t i = first; i < end; i++)
            emit_iteration(l, level, code_index(&e->code, i * tile));
    forget_since(e, mark);
}

static void emit_level(Loops *l, int level) {
    Emitter *e = &l->e;
    const Nest *nest = e->nest;
    int64_t loop = nest->order[level];
    int64_t tile = loop == nest->vector_loop ? nest->lanes * nest->vectors
                   : loop == nest->row_loop  ? nest->rows
                                             : 1;
    shape_tile(e, loop, tile);
    if (has_loop(e->kernel->bounded, loop)) {
        emit_bounded_level(l, level, tile);
        return;
    }
    int64_t extent = e->kernel->extents.at[loop];
    int64_t tiles = extent / tile;
    bool divides = loop == nest->vector_loop && tiles >= LEAST_DIVIDED_TILES;
    for (int64_t first = 0, stretches = 1; first < tiles; stretches++) {
        int64_t end = divides && stretches < MOST_STRETCHES
                          ? stretch_end(e->kernel, loop, tile, first, tiles)
                          : tiles;
        emit_stretch(l, level, tile, first, end);
        first = end;
    }
    if (extent % tile != 0) {
        shape_tile(e, loop, extent % tile);
        emit_iteration(l, level, code_index(&e->code, tiles * tile));
    }
}

static bool *find_inner_terms(Arena *arena, const Kernel *k) {
    bool *inner = ARENA_ARRAY(arena, bool, k->terms.count);
    for (int s = 0; s < k->stores.count; s++)
        if (!k->accumulating || store_is_inner(k, &k->stores.at[s]))
            mark_store_terms(&k->stores.at[s], inner);
    for (int t = k->terms.count - 1; t >= 0; t--) {
        const Term *inputs[MAX_TERM_INPUTS];
        bool needed = inner[t] || k->terms.at[t]->kind == TERM_ACCUMULATE;
        for (int i = needed ? term_inputs(k->terms.at[t], inputs) : 0; i > 0; i--)
            inner[inputs[i - 1]->id] = true;
    }
    return inner;
}

static bool *find_outer_terms(Arena *arena, const Kernel *k) {
    bool *outer = ARENA_ARRAY(arena, bool, k->terms.count);
    for (int s = 0; s < k->stores.count; s++)
        if (!store_is_inner(k, &k->stores.at[s]))
            mark_store_terms(&k->stores.at[s], outer);
    for (int t = k->terms.count - 1; t >= 0; t--) {
        const Term *inputs[MAX_TERM_INPUTS];
        bool needed = outer[t] && k->terms.at[t]->kind != TERM_ACCUMULATE;
        for (int i = needed ? term_inputs(k->terms.at[t], inputs) : 0; i > 0; i--)
            outer[inputs[i - 1]->id] = true;
    }
    return outer;
}

// The buffers, and after them a slot for guarded accesses that are not wanted.
static void emit_entry(Emitter *e, const char *name) {
    LLVMContextRef context = e->code.context;
    LLVMTypeRef pointer = LLVMPointerTypeInContext(context, 0);
    LLVMTypeRef parameters[PARAMETER_COUNT] = {pointer, pointer, pointer, pointer};
    LLVMTypeRef type =
        LLVMFunctionType(LLVMVoidTypeInContext(context), parameters, PARAMETER_COUNT, false);
    e->function = LLVMAddFunction(e->code.module, name, type);
    unsigned no_unwind = LLVMGetEnumAttributeKindForName("nounwind", sizeof "nounwind" - 1);
    LLVMAddAttributeAtIndex(e->function, LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(context, no_unwind, 0));
    LLVMPositionBuilderAtEnd(e->builder,
                             LLVMAppendBasicBlockInContext(context, e->function, "entry"));
    int count = e->kernel->buffer_count;
    e->buffers = ARENA_ARRAY(e->arena, LLVMValueRef, count + 1);
    LLVMTypeRef widest =
        LLVMArrayType2(code_type(&e->code, DTYPE_I64, 1), (uint64_t)e->nest->lanes);
    e->buffers[count] = LLVMBuildAlloca(e->builder, widest, "unwanted");
    LLVMTypeRef row = LLVMArrayType2(code_type(&e->code, DTYPE_I64, (int)e->nest->lanes),
                                     MAX_TILE / (uint64_t)e->nest->rows);
    e->finished =
        LLVMBuildAlloca(e->builder, LLVMArrayType2(row, (uint64_t)e->nest->rows), "finished");
    e->tiles_begun = LLVMBuildAlloca(e->builder, code_type(&e->code, DTYPE_I64, 1), "tiles");
    for (int level = 0; level < e->nest->depth; level++) {
        int64_t loop = e->nest->order[level];
        e->starts[loop] = has_loop(e->kernel->bounded, loop)
                              ? emit_bound(e, e->nest->bounds[loop], 0)
                              : code_index(&e->code, 0);
    }
    for (int i = 0; i < count; i++) {
        LLVMValueRef at = code_index(&e->code, i);
        LLVMValueRef entry = LLVMBuildGEP2(
            e->builder, pointer, LLVMGetParam(e->function, PARAMETER_BUFFERS), &at, 1, "");
        e->buffers[i] = LLVMBuildLoad2(e->builder, pointer, entry, "buffer");
    }
}

static LLVMModuleRef emit_kernel(LLVMContextRef context, const Kernel *kernel, const void *nest,
                                 const char *name) {
    g_autoptr(Arena) arena = arena_create();
    Code code = {context, LLVMModuleCreateWithNameInContext(name, context),
                 LLVMCreateBuilderInContext(context)};
    Loops loops = {
        .e = {.code = code,
              .builder = code.builder,
              .kernel = kernel,
              .nest = nest,
              .arena = arena,
              .rows = 1,
              .vectors = 1,
              .emitted = ARENA_ARRAY(arena, Emitted, kernel->terms.count + kernel->stores.count)},
        .inner = find_inner_terms(arena, kernel),
        .outer = find_outer_terms(arena, kernel)};
    emit_entry(&loops.e, name);
    emit_inside(&loops, 0);
    LLVMBuildRetVoid(code.builder);
    LLVMDisposeBuilder(code.builder);
    return code.module;
}

KernelSource cpu_kernel_source(const Kernel *kernel, const Nest *nest) {
    return (KernelSource){"kernel", emit_kernel, kernel, nest, sizeof *nest};
}
