#include "worker/codegen/cpu/emitter.h"

int lanes_along(const Emitter *e, unsigned loops) {
    return has_loop(loops, e->nest->vector_loop) ? (int)e->nest->lanes : 1;
}

LLVMValueRef mask_at(const Emitter *e, Point point) {
    return point.vector == e->vectors - 1 ? e->mask : NULL;
}

static int count_vectors(const Emitter *e, unsigned loops) {
    return has_loop(loops, e->nest->vector_loop) ? e->vectors : 1;
}

int count_points(const Emitter *e, unsigned loops) {
    return (has_loop(loops, e->nest->row_loop) ? e->rows : 1) * count_vectors(e, loops);
}

Point nth_point(const Emitter *e, unsigned loops, int i) {
    return (Point){i / count_vectors(e, loops), i % count_vectors(e, loops)};
}

static int slot_of(const Emitter *e, const Term *term, Point point) {
    return (has_loop(term->loops, e->nest->row_loop) ? point.row * (int)e->nest->vectors : 0) +
           (has_loop(term->loops, e->nest->vector_loop) ? point.vector : 0);
}

LLVMValueRef *value_slot(Emitter *e, const Term *term, Point point) {
    return &e->emitted[term->id].values[slot_of(e, term, point)];
}

LLVMValueRef remember(Emitter *e, LLVMValueRef *slot, LLVMValueRef value) {
    LIST_PUSH(e->arena, &e->undo, slot);
    return *slot = value;
}

LLVMValueRef emit_times(Emitter *e, LLVMValueRef index, int64_t factor) {
    return LLVMBuildMul(e->builder, index, code_index(&e->code, factor), "");
}

LLVMValueRef emit_origin(Emitter *e, const Affine *affine, Emitted *emitted) {
    if (emitted->origin)
        return emitted->origin;
    LLVMValueRef sum = code_index(&e->code, 0);
    for (int level = 0; level < e->nest->depth; level++) {
        int64_t loop = e->nest->order[level];
        if (affine->steps[loop] != 0)
            sum = LLVMBuildAdd(e->builder, sum,
                               emit_times(e, e->variables[loop], affine->steps[loop]), "");
    }
    return remember(e, &emitted->origin, sum);
}

int64_t point_offset(const Emitter *e, const Affine *affine, Point point) {
    const Nest *nest = e->nest;
    int64_t offset = affine->constant;
    if (nest->row_loop != NO_LOOP)
        offset += affine->steps[nest->row_loop] * point.row;
    if (nest->vector_loop != NO_LOOP)
        offset += affine->steps[nest->vector_loop] * point.vector * nest->lanes;
    return offset;
}

static LLVMValueRef emit_index(Emitter *e, const Term *term, Point point) {
    const Code *code = &e->code;
    const Affine *affine = &term->affine;
    int lanes = lanes_along(e, term->loops);
    LLVMValueRef origin = emit_origin(e, affine, &e->emitted[term->id]);
    origin = LLVMBuildIntCast2(e->builder, origin, code_type(code, term->dtype, 1), true, "");
    int64_t step = lanes > 1 ? affine->steps[e->nest->vector_loop] : 0;
    LLVMValueRef offsets =
        LLVMBuildAdd(e->builder, code_ramp(code, term->dtype, step, lanes),
                     code_constant(code, term->dtype,
                                   (Scalar){.integer = point_offset(e, affine, point)}, lanes),
                     "");
    LLVMValueRef index = LLVMBuildAdd(e->builder, code_splat(code, origin, lanes), offsets, "");
    if (!affine->dynamic)
        return index;
    LLVMValueRef dynamic = emit_spread(e, affine->dynamic, point, lanes);
    return LLVMBuildAdd(e->builder, index,
                        LLVMBuildIntCast2(e->builder, dynamic, LLVMTypeOf(index), true, ""), "");
}

// Records the first failure in the fault, and goes on.
static void emit_check(Emitter *e, const Term *term, Point point, LLVMValueRef ok, LLVMValueRef x) {
    LLVMBuilderRef b = e->builder;
    int lanes = code_lanes(ok);
    LLVMValueRef failed = LLVMBuildNot(b, ok, "");
    if (lanes > 1 && mask_at(e, point))
        failed = LLVMBuildAnd(b, failed, mask_at(e, point), "");
    LLVMTypeRef bits = LLVMIntTypeInContext(e->code.context, (unsigned)lanes);
    failed = LLVMBuildBitCast(b, failed, bits, "");
    LLVMBasicBlockRef test = LLVMAppendBasicBlockInContext(e->code.context, e->function, "failed");
    LLVMBasicBlockRef record =
        LLVMAppendBasicBlockInContext(e->code.context, e->function, "record");
    LLVMBasicBlockRef next = LLVMAppendBasicBlockInContext(e->code.context, e->function, "checked");
    LLVMBuildCondBr(b, LLVMBuildIsNull(b, failed, ""), next, test);

    LLVMPositionBuilderAtEnd(b, test);
    LLVMTypeRef int64 = code_type(&e->code, DTYPE_I64, 1);
    LLVMValueRef fault = LLVMGetParam(e->function, PARAMETER_FAULT);
    LLVMBuildCondBr(b, LLVMBuildIsNull(b, LLVMBuildLoad2(b, int64, fault, ""), ""), record, next);

    LLVMPositionBuilderAtEnd(b, record);
    if (lanes > 1) {
        LLVMValueRef arguments[] = {failed, code_constant(&e->code, DTYPE_BOOL, (Scalar){0}, 1)};
        x = LLVMBuildExtractElement(b, x, code_call(&e->code, "llvm.cttz", &bits, 1, arguments, 2),
                                    "");
    }
    LLVMValueRef one = code_index(&e->code, 1);
    LLVMBuildStore(b, code_index(&e->code, 1 + term->buffer), fault);
    LLVMBuildStore(b, code_convert(&e->code, x, term->dtype, DTYPE_I64),
                   LLVMBuildGEP2(b, int64, fault, &one, 1, ""));
    LLVMBuildBr(b, next);
    LLVMPositionBuilderAtEnd(b, next);
}

// A guarded load gives those zeros by itself.
static bool pads_with_zeros(const Term *term) {
    return term->primitive == &prim_select && term->operands[1]->kind == TERM_LOAD &&
           term->operands[1]->guard == term->operands[0] &&
           term->operands[2]->kind == TERM_CONSTANT && term->operands[2]->constant.bits == 0;
}

static LLVMValueRef emit_application(Emitter *e, const Term *term, Point point) {
    if (pads_with_zeros(term))
        return emit_spread(e, term->operands[1], point, lanes_along(e, term->loops));
    int arity = term->primitive->arity;
    LLVMValueRef x[3] = {0};
    for (int i = 0; i < arity; i++)
        x[i] = emit_spread(e, term->operands[i], point, lanes_along(e, term->loops));
    if (term->primitive != &prim_check)
        return code_apply(&e->code, term->primitive, term->operands[arity - 1]->dtype, term->dtype,
                          x);
    emit_check(e, term, point, x[0], x[1]);
    return x[1];
}

// The loops put an accumulation's value into its slot before anything asks for it.
LLVMValueRef emit_term(Emitter *e, const Term *term, Point point) {
    LLVMValueRef *slot = value_slot(e, term, point);
    if (*slot)
        return *slot;
    if (term->kind == TERM_CONSTANT)
        return code_constant(&e->code, term->dtype, term->constant, 1);
    if (term->kind == TERM_INDEX)
        return remember(e, slot, emit_index(e, term, point));
    if (term->kind == TERM_LOAD)
        return remember(e, slot, emit_load(e, term, point));
    return remember(e, slot, emit_application(e, term, point));
}

LLVMValueRef emit_spread(Emitter *e, const Term *term, Point point, int lanes) {
    LLVMValueRef value = emit_term(e, term, point);
    LLVMValueRef *slot = &e->emitted[term->id].splats[slot_of(e, term, point)];
    if (code_lanes(value) == lanes)
        return value;
    return *slot ? *slot : remember(e, slot, code_splat(&e->code, value, lanes));
}
