// The loops. No optimisation runs on the result, so accumulators are phi nodes from the start, and
// what does not change in a loop is emitted before it.
#include "common/base/numbers.h"
#include "worker/codegen/cpu/emitter.h"
#include "worker/codegen/cpu/stretches.h"

enum {
    MOST_UNROLLED = 7,       // iterations of an innermost accumulating loop
    LEAST_DIVIDED_TILES = 8, // shorter loops are not worth a copy for each stretch
    MOST_STRETCHES = 5,
};

static void forget_since(Emitter *e, int mark) {
    while (e->undo.count > mark)
        *e->undo.at[--e->undo.count] = NULL;
}

static void hoist(Emitter *e, int level) {
    unsigned closed = 0;
    for (int deeper = level; deeper < e->nest->depth; deeper++)
        closed |= 1U << e->nest->order[deeper];
    for (int t = 0; t < e->kernel->terms.count; t++) {
        const Term *term = e->kernel->terms.at[t];
        for (int i = 0; e->inner[t] && !term->late && !(term->loops & closed) &&
                        i < count_points(e, term->loops);
             i++)
            emit_term(e, term, nth_point(e, term->loops, i));
    }
}

void emit_below_panel(Emitter *e, int level) {
    const Nest *nest = e->nest;
    int mark = e->undo.count;
    if (level < nest->depth)
        hoist(e, level);
    if (level == nest->parallel_depth)
        begin_tile(e);
    if (level < nest->depth)
        emit_level(e, level);
    else
        emit_body(e);
    if (level == nest->parallel_depth)
        end_tile(e);
    forget_since(e, mark);
}

// The code that runs with the loops before `level` open.
void emit_inside(Emitter *e, int level) {
    const Panel *panel = &e->nest->panel;
    if (panel->piece && level == panel->piece_level)
        emit_pieces(e);
    else if (panel->term >= 0 && level == panel->level)
        emit_with_panel(e);
    else
        emit_below_panel(e, level);
}

static LLVMValueRef emit_phi(Emitter *e, LLVMValueRef value, LLVMBasicBlockRef from) {
    LLVMValueRef phi = LLVMBuildPhi(e->builder, LLVMTypeOf(value), "");
    LLVMAddIncoming(phi, &value, &from, 1);
    return phi;
}

LLVMBasicBlockRef emit_block(Emitter *e, const char *name) {
    return LLVMAppendBasicBlockInContext(e->code.context, e->function, name);
}

LLVMValueRef open_loop(Emitter *e, LLVMValueRef start) {
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
    LLVMBasicBlockRef body = emit_block(e, "loop");
    LLVMBuildBr(e->builder, body);
    LLVMPositionBuilderAtEnd(e->builder, body);
    return emit_phi(e, start, before);
}

void close_loop(Emitter *e, LLVMValueRef variable, LLVMValueRef next, LLVMValueRef end) {
    LLVMBasicBlockRef last = LLVMGetInsertBlock(e->builder);
    LLVMBasicBlockRef after = emit_block(e, "after");
    LLVMBuildCondBr(e->builder, LLVMBuildICmp(e->builder, LLVMIntSLT, next, end, ""),
                    LLVMGetInstructionParent(variable), after);
    LLVMAddIncoming(variable, &next, &last, 1);
    LLVMPositionBuilderAtEnd(e->builder, after);
}

static void emit_iteration(Emitter *e, int level, LLVMValueRef variable) {
    e->variables[e->nest->order[level]] = variable;
    if (!e->packing) {
        emit_inside(e, level + 1);
    } else if (level + 1 < e->nest->depth) {
        emit_level(e, level + 1);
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
static void emit_loop(Emitter *e, int level, LLVMValueRef start, LLVMValueRef end, int64_t step,
                      bool masks) {
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
    LLVMBasicBlockRef body = emit_block(e, "loop");
    LLVMBasicBlockRef after = emit_block(e, "after");
    bool may_skip = !LLVMIsConstant(end);
    if (may_skip)
        LLVMBuildCondBr(e->builder, LLVMBuildICmp(e->builder, LLVMIntSLT, start, end, ""), body,
                        after);
    else
        LLVMBuildBr(e->builder, body);

    LLVMPositionBuilderAtEnd(e->builder, body);
    int count = e->accumulators.count;
    LLVMValueRef *entering = ARENA_ARRAY(e->arena, LLVMValueRef, count);
    LLVMValueRef *phis = ARENA_ARRAY(e->arena, LLVMValueRef, count);
    LLVMValueRef variable = emit_phi(e, start, before);
    for (int i = 0; i < count; i++) {
        entering[i] = e->accumulators.at[i].value;
        phis[i] = e->accumulators.at[i].value = emit_phi(e, entering[i], before);
    }
    if (masks)
        e->mask = lanes_below(e, LLVMBuildSub(e->builder, end, variable, ""));
    emit_iteration(e, level, variable);
    LLVMValueRef next = LLVMBuildNSWAdd(e->builder, variable, code_index(&e->code, step), "");
    LLVMBasicBlockRef last = LLVMGetInsertBlock(e->builder);
    LLVMBuildCondBr(e->builder, LLVMBuildICmp(e->builder, LLVMIntSLT, next, end, ""), body, after);
    LLVMAddIncoming(variable, &next, &last, 1);

    LLVMMoveBasicBlockAfter(after, last);
    LLVMPositionBuilderAtEnd(e->builder, after);
    for (int i = 0; i < count; i++) {
        LLVMValueRef *value = &e->accumulators.at[i].value;
        LLVMAddIncoming(phis[i], value, &last, 1);
        if (may_skip) {
            *value = emit_phi(e, *value, last);
            LLVMAddIncoming(*value, &entering[i], &before, 1);
        }
    }
}

void shape_tile(Emitter *e, int64_t loop, int64_t size) {
    if (loop == e->nest->row_loop)
        e->rows = (int)size;
    if (loop != e->nest->vector_loop)
        return;
    int64_t spare = size % e->nest->lanes;
    e->vectors = (int)divide_up(size, e->nest->lanes);
    e->mask = spare ? lanes_below(e, code_index(&e->code, spare)) : NULL;
}

// Whole tiles, and then single rows or vectors.
static void emit_bounded_level(Emitter *e, int level, int64_t tile) {
    int64_t loop = e->nest->order[level];
    LLVMValueRef start = e->starts[loop];
    LLVMValueRef end = e->ends[loop];
    LLVMValueRef spare = LLVMBuildURem(e->builder, LLVMBuildSub(e->builder, end, start, ""),
                                       code_index(&e->code, tile), "");
    LLVMValueRef middle = LLVMBuildSub(e->builder, end, spare, "");
    emit_loop(e, level, start, middle, tile, false);
    int64_t single = loop == e->nest->vector_loop ? e->nest->lanes : 1;
    shape_tile(e, loop, single);
    if (tile > 1)
        emit_loop(e, level, middle, end, single, single > 1);
}

// Tiles from `first` up to `end`, with the conditions that are the same over all of them as
// constants.
static void emit_stretch(Emitter *e, int level, int64_t tile, int64_t first, int64_t end) {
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
        emit_loop(e, level, code_index(&e->code, first * tile), code_index(&e->code, end * tile),
                  tile, false);
    else
        for (int64_t i = first; i < end; i++)
            emit_iteration(e, level, code_index(&e->code, i * tile));
    forget_since(e, mark);
}

void emit_level(Emitter *e, int level) {
    const Nest *nest = e->nest;
    int64_t loop = nest->order[level];
    int64_t tile = loop == nest->vector_loop ? nest->lanes * nest->vectors
                   : loop == nest->row_loop  ? nest->rows
                                             : 1;
    shape_tile(e, loop, tile);
    if (has_loop(e->kernel->bounded, loop) ||
        (nest->panel.piece && level == nest->parallel_depth)) {
        emit_bounded_level(e, level, tile);
        return;
    }
    int64_t extent = e->kernel->extents.at[loop];
    int64_t tiles = extent / tile;
    bool divides = loop == nest->vector_loop && tiles >= LEAST_DIVIDED_TILES;
    for (int64_t first = 0, stretches = 1; first < tiles; stretches++) {
        int64_t end = divides && stretches < MOST_STRETCHES
                          ? stretch_end(e->kernel, loop, tile, first, tiles)
                          : tiles;
        emit_stretch(e, level, tile, first, end);
        first = end;
    }
    if (extent % tile != 0) {
        shape_tile(e, loop, extent % tile);
        emit_iteration(e, level, code_index(&e->code, tiles * tile));
    }
}
