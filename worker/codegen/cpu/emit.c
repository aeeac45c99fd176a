// A kernel's function: its arguments and locals.
#include "worker/codegen/cpu/emit.h"

#include "worker/codegen/cpu/emitter.h"

// Those that are needed inside the accumulating loops, or else after them.
static bool *find_terms(Arena *arena, const Kernel *k, bool inside) {
    bool *found = ARENA_ARRAY(arena, bool, k->terms.count);
    for (int s = 0; s < k->stores.count; s++)
        if (store_is_inner(k, &k->stores.at[s]) == inside || (inside && !k->accumulating))
            mark_store_terms(&k->stores.at[s], found);
    for (int t = k->terms.count - 1; t >= 0; t--) {
        const Term *inputs[MAX_TERM_INPUTS];
        bool needed = k->terms.at[t]->kind == TERM_ACCUMULATE ? inside : found[t];
        for (int i = needed ? term_inputs(k->terms.at[t], inputs) : 0; i > 0; i--)
            found[inputs[i - 1]->id] = true;
    }
    return found;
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
    for (int i = 0; i < count; i++) {
        LLVMValueRef at = code_index(&e->code, i);
        LLVMValueRef entry = LLVMBuildGEP2(
            e->builder, pointer, LLVMGetParam(e->function, PARAMETER_BUFFERS), &at, 1, "");
        e->buffers[i] = LLVMBuildLoad2(e->builder, pointer, entry, "buffer");
    }
}

static LLVMValueRef emit_bound(Emitter *e, Bound bound, int end) {
    LLVMTypeRef int64 = code_type(&e->code, DTYPE_I64, 1);
    LLVMValueRef at = code_index(&e->code, 2 * bound.label + end);
    LLVMValueRef pointer =
        LLVMBuildGEP2(e->builder, int64, LLVMGetParam(e->function, PARAMETER_RANGES), &at, 1, "");
    return LLVMBuildMul(e->builder, LLVMBuildLoad2(e->builder, int64, pointer, ""),
                        code_index(&e->code, bound.scale), "");
}

static void emit_ranges(Emitter *e) {
    for (int level = 0; level < e->nest->depth; level++) {
        int64_t loop = e->nest->order[level];
        bool bounded = has_loop(e->kernel->bounded, loop);
        Bound bound = e->nest->bounds[loop];
        e->starts[loop] = bounded ? emit_bound(e, bound, 0) : code_index(&e->code, 0);
        e->ends[loop] =
            bounded ? emit_bound(e, bound, 1) : code_index(&e->code, e->kernel->extents.at[loop]);
    }
}

static void emit_locals(Emitter *e) {
    const Nest *nest = e->nest;
    LLVMTypeRef row = LLVMArrayType2(code_type(&e->code, DTYPE_I64, (int)nest->lanes),
                                     (uint64_t)(count_accumulations(e->kernel) * nest->vectors));
    LLVMTypeRef index = code_type(&e->code, DTYPE_I64, 1);
    if (nest->rolls_epilogue)
        e->finished =
            LLVMBuildAlloca(e->builder, LLVMArrayType2(row, (uint64_t)nest->rows), "finished");
    if (nest->panel.term >= 0)
        e->panel_rows = LLVMBuildAlloca(e->builder, index, "rows");
    if (nest->panel.piece)
        e->piece_rows = LLVMBuildAlloca(e->builder, index, "rows");
}

static LLVMModuleRef emit_kernel(LLVMContextRef context, const Kernel *kernel, const void *nest,
                                 const char *name) {
    g_autoptr(Arena) arena = arena_create();
    Code code = {context, LLVMModuleCreateWithNameInContext(name, context),
                 LLVMCreateBuilderInContext(context)};
    Emitter e = {.code = code,
                 .builder = code.builder,
                 .kernel = kernel,
                 .nest = nest,
                 .arena = arena,
                 .inner = find_terms(arena, kernel, true),
                 .outer = find_terms(arena, kernel, false),
                 .rows = 1,
                 .vectors = 1,
                 .emitted =
                     ARENA_ARRAY(arena, Emitted, kernel->terms.count + kernel->stores.count)};
    emit_entry(&e, name);
    emit_ranges(&e);
    emit_locals(&e);
    emit_inside(&e, 0);
    if (e.nest->streamed) // no later release would order such stores
        LLVMBuildFence(code.builder, LLVMAtomicOrderingSequentiallyConsistent, false, "");
    LLVMBuildRetVoid(code.builder);
    LLVMDisposeBuilder(code.builder);
    return code.module;
}

KernelSource cpu_kernel_source(const Kernel *kernel, const Nest *nest) {
    return (KernelSource){"kernel", emit_kernel, kernel, nest, sizeof *nest};
}
