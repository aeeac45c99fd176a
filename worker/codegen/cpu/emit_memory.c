// Loads and stores: scalar, contiguous, reversed or scattered, each with or without a mask.
// Gathers are slow, so a load with a short step, or across a tile's rows, is shuffled instead.
#include "common/base/numbers.h"
#include "worker/codegen/cpu/emitter.h"

#include <string.h>

enum {
    PREFETCHED_TILES = 2
};

typedef struct {
    DType dtype; // as it lies in memory
    int lanes;
    bool reversed;
    LLVMValueRef pointer; // a vector of them if the lanes are not neighbours
    LLVMValueRef mask;    // or NULL
} Access;

static LLVMValueRef advance(Emitter *e, DType dtype, LLVMValueRef pointer, LLVMValueRef offset) {
    return LLVMBuildGEP2(e->builder, code_type(&e->code, dtype, 1), pointer, &offset, 1, "");
}

static LLVMValueRef reverse_lanes(Emitter *e, LLVMValueRef x) {
    int lanes = code_lanes(x);
    int picks[MAX_LANES];
    for (int lane = 0; lane < lanes; lane++)
        picks[lane] = lanes - 1 - lane;
    return code_shuffle(&e->code, x, NULL, picks, lanes);
}

// A wholly unwanted access goes `elsewhere` instead. That needs no branch, and a masked access to
// memory that is not mapped takes hundreds of cycles.
static void guard_access(Emitter *e, Access *access, LLVMValueRef guard, LLVMValueRef elsewhere) {
    LLVMValueRef wanted = guard;
    if (code_lanes(guard) > 1) {
        LLVMTypeRef bits = LLVMIntTypeInContext(e->code.context, (unsigned)access->lanes);
        wanted = LLVMBuildIsNotNull(e->builder, LLVMBuildBitCast(e->builder, guard, bits, ""), "");
    }
    bool contiguous = code_lanes(access->pointer) == 1;
    if (contiguous)
        access->pointer = LLVMBuildSelect(e->builder, wanted, access->pointer, elsewhere, "");
    if (contiguous && code_lanes(guard) == 1)
        return;
    guard = code_splat(&e->code, guard, access->lanes);
    access->mask = access->mask ? LLVMBuildAnd(e->builder, access->mask, guard, "") : guard;
}

// Enough for a row of a tile.
static LLVMValueRef zeros(Emitter *e) {
    LLVMValueRef global = LLVMGetNamedGlobal(e->code.module, "zeros");
    if (global)
        return global;
    LLVMTypeRef type = LLVMArrayType2(code_type(&e->code, DTYPE_I64, 1),
                                      (uint64_t)(e->nest->lanes * e->nest->vectors));
    global = LLVMAddGlobal(e->code.module, type, "zeros");
    LLVMSetInitializer(global, LLVMConstNull(type));
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetGlobalConstant(global, true);
    LLVMSetAlignment(global, (unsigned)host_machine()->vector_bytes);
    return global;
}

// For a load, the place has no value. It gives zeros where its guard is false.
static Access locate(Emitter *e, const Store *place, DType dtype, Emitted *emitted, Point point) {
    const Affine *address = &place->address;
    const Code *code = &e->code;
    unsigned loops = affine_loops(address) | (place->guard ? place->guard->loops : 0);
    Access access = {stored_dtype(dtype), lanes_along(e, loops)};
    int64_t step = access.lanes > 1 ? address->steps[e->nest->vector_loop] : 1;
    LLVMValueRef pointer =
        advance(e, access.dtype, e->buffers[place->buffer], emit_origin(e, address, emitted));
    if (address->dynamic)
        pointer = advance(e, access.dtype, pointer, emit_term(e, address->dynamic, point));
    bool neighbours = code_lanes(pointer) == 1 && ABS(step) == 1;
    access.reversed = neighbours && step == -1;
    int64_t offset = point_offset(e, address, point) - (access.reversed ? access.lanes - 1 : 0);
    // The vectors of a row can share one choice between their place and the zeros.
    bool shares = !place->value && place->guard && neighbours && step == 1 &&
                  lanes_along(e, place->guard->loops) == 1 && access.lanes > 1;
    int64_t in_row = shares ? point.vector * access.lanes : 0;
    access.pointer = advance(e, access.dtype, pointer, code_index(code, offset - in_row));
    if (!neighbours)
        access.pointer = advance(e, access.dtype, access.pointer,
                                 code_ramp(code, DTYPE_I64, step, access.lanes));

    access.mask = access.lanes > 1 ? mask_at(e, point) : NULL;
    if (access.mask && neighbours)
        prefetch_masked(e, address, access.pointer);
    if (place->guard)
        guard_access(e, &access, emit_term(e, place->guard, point),
                     place->value ? e->buffers[e->kernel->buffer_count] : zeros(e));
    if (in_row)
        access.pointer = advance(e, access.dtype, access.pointer, code_index(code, in_row));
    if (access.mask && access.reversed)
        access.mask = reverse_lanes(e, access.mask);
    return access;
}

static bool is_plain(const Access *access) {
    return !access->mask && code_lanes(access->pointer) == 1;
}

static LLVMValueRef full_mask(Emitter *e, const Access *access) {
    return access->mask ? access->mask
                        : code_constant(&e->code, DTYPE_BOOL, (Scalar){.bits = 1}, access->lanes);
}

static LLVMValueRef alignment(Emitter *e, const Access *access) {
    return code_constant(&e->code, DTYPE_I32, (Scalar){.integer = dtype_bytes(access->dtype)}, 1);
}

static LLVMValueRef read_lanes(Emitter *e, const Access *access, DType dtype) {
    LLVMTypeRef types[] = {code_type(&e->code, access->dtype, access->lanes),
                           LLVMTypeOf(access->pointer)};
    LLVMValueRef x;
    if (is_plain(access)) {
        x = LLVMBuildLoad2(e->builder, types[0], access->pointer, "");
        LLVMSetAlignment(x, (unsigned)dtype_bytes(dtype));
    } else {
        LLVMValueRef arguments[] = {access->pointer, alignment(e, access), full_mask(e, access),
                                    LLVMConstNull(types[0])};
        x = code_call(&e->code,
                      code_lanes(access->pointer) > 1 ? "llvm.masked.gather" : "llvm.masked.load",
                      types, 2, arguments, 4);
    }
    x = access->reversed ? reverse_lanes(e, x) : x;
    return dtype == DTYPE_BOOL ? LLVMBuildIsNotNull(e->builder, x, "") : x;
}

static void write_lanes(Emitter *e, const Access *access, LLVMValueRef x) {
    LLVMTypeRef types[] = {code_type(&e->code, access->dtype, access->lanes),
                           LLVMTypeOf(access->pointer)};
    x = LLVMBuildZExtOrBitCast(e->builder, x, types[0], "");
    x = access->reversed ? reverse_lanes(e, x) : x;
    if (is_plain(access)) {
        LLVMSetAlignment(LLVMBuildStore(e->builder, x, access->pointer),
                         (unsigned)dtype_bytes(access->dtype));
        return;
    }
    LLVMValueRef arguments[] = {x, access->pointer, alignment(e, access), full_mask(e, access)};
    code_call(&e->code,
              code_lanes(access->pointer) > 1 ? "llvm.masked.scatter" : "llvm.masked.store", types,
              2, arguments, 4);
}

LLVMValueRef emit_pointer(Emitter *e, DType dtype, int buffer, LLVMValueRef origin,
                          int64_t offset) {
    dtype = stored_dtype(dtype);
    return advance(e, dtype, advance(e, dtype, e->buffers[buffer], origin),
                   code_index(&e->code, offset));
}

static LLVMValueRef pointer_past(Emitter *e, const Term *term, int64_t offset) {
    LLVMValueRef origin = emit_origin(e, &term->affine, &e->emitted[term->id]);
    return emit_pointer(e, term->dtype, term->buffer, origin, offset);
}

// `count` neighbouring elements from `offset` past the load's own, as the first of `lanes`.
static LLVMValueRef read_run(Emitter *e, const Term *term, int64_t offset, int count, int lanes) {
    Access access = {stored_dtype(term->dtype), lanes, .pointer = pointer_past(e, term, offset)};
    if (count < lanes)
        access.mask = LLVMBuildICmp(
            e->builder, LLVMIntSLT, code_ramp(&e->code, DTYPE_I32, 1, lanes),
            code_constant(&e->code, DTYPE_I32, (Scalar){.integer = count}, lanes), "");
    return read_lanes(e, &access, term->dtype);
}

static LLVMValueRef read_short_steps(Emitter *e, const Term *term, Point point, int step) {
    int lanes = (int)e->nest->lanes;
    int picks[MAX_LANES];
    for (int lane = 0; lane < lanes; lane++)
        picks[lane] = lane * step;
    LLVMValueRef run =
        read_run(e, term, point_offset(e, &term->affine, point), (lanes - 1) * step + 1,
                 (int)power_of_two_within(2 * step - 1) * lanes);
    return code_shuffle(&e->code, run, NULL, picks, lanes);
}

// LLVM spends long on chains of shuffles, looking for shorter ones that do not exist.
static LLVMValueRef fenced(Emitter *e, LLVMValueRef x) {
    LLVMTypeRef type = LLVMTypeOf(x);
    if (LLVMGetTypeKind(LLVMGetElementType(type)) == LLVMIntegerTypeKind)
        return x;
    return code_call(&e->code, "llvm.arithmetic.fence", &type, 1, &x, 1);
}

// Exchanges the bit `gap` of the row's number with that of the lane's.
static void exchange_blocks(Emitter *e, LLVMValueRef *rows, int lanes, int gap) {
    int low[MAX_LANES];
    int high[MAX_LANES];
    for (int lane = 0; lane < lanes; lane++) {
        low[lane] = lane & gap ? lanes + lane - gap : lane;
        high[lane] = low[lane] + gap;
    }
    for (int row = 0; row < lanes; row++) {
        if (row & gap)
            continue;
        LLVMValueRef first = rows[row];
        rows[row] = fenced(e, code_shuffle(&e->code, first, rows[row + gap], low, lanes));
        rows[row + gap] = fenced(e, code_shuffle(&e->code, first, rows[row + gap], high, lanes));
    }
}

// Loads along the rows, and transposes. It gives the term's value for all of them.
static LLVMValueRef read_transposed(Emitter *e, const Term *term, Point point) {
    int lanes = (int)e->nest->lanes;
    int64_t first = point_offset(e, &term->affine, (Point){0, point.vector});
    int64_t step = term->affine.steps[e->nest->vector_loop];
    LLVMValueRef rows[MAX_LANES] = {0};
    for (int lane = 0; lane < lanes; lane++)
        rows[lane] = read_run(e, term, first + lane * step, e->rows, lanes);
    // The processor does not foresee a walk down the columns of a matrix.
    for (int lane = 0; lane < lanes && !e->packing; lane++)
        emit_prefetch(e, pointer_past(e, term, first + (lane + PREFETCHED_TILES * lanes) * step));
    for (int gap = 1; gap < lanes; gap *= 2)
        exchange_blocks(e, rows, lanes, gap);
    for (int row = 0; row < e->rows; row++)
        remember(e, value_slot(e, term, (Point){row, point.vector}), rows[row]);
    return rows[point.row];
}

// While a panel is filled, the rows of a tile are successive lines.
static Access locate_in_panel(Emitter *e, DType dtype, Point point) {
    const Nest *nest = e->nest;
    int64_t width = nest->lanes * nest->vectors;
    if (!e->panel.origin)
        remember(e, &e->panel.origin, emit_panel_line(e, width));
    Access access = {stored_dtype(dtype), (int)nest->lanes};
    access.pointer =
        advance(e, access.dtype, LLVMGetParam(e->function, PARAMETER_PANEL), e->panel.origin);
    access.pointer = advance(e, access.dtype, access.pointer,
                             code_index(&e->code, point.row * width + point.vector * nest->lanes));
    return access;
}

void emit_packing(Emitter *e) {
    const Term *term = e->kernel->terms.at[e->nest->panel.term];
    int rows = e->nest->row_loop == NO_LOOP ? 1 : e->rows;
    for (int i = 0; i < rows * e->vectors; i++) {
        Point point = {i % rows, i / rows};
        Access access = locate_in_panel(e, term->dtype, point);
        write_lanes(e, &access, emit_term(e, term, point));
    }
}

LLVMValueRef emit_load(Emitter *e, const Term *term, Point point) {
    const Nest *nest = e->nest;
    if (term->id == nest->panel.term && !nest->panel.in_place && !e->packing) {
        Access access = locate_in_panel(e, term->dtype, (Point){0, point.vector});
        return read_lanes(e, &access, term->dtype);
    }
    if (lanes_along(e, term->loops) > 1 && !mask_at(e, point)) {
        if (has_short_step(term, nest->vector_loop))
            return read_short_steps(e, term, point, (int)term->affine.steps[nest->vector_loop]);
        if (is_transposed(term, nest->vector_loop, nest->row_loop) && e->rows > 1 &&
            e->rows <= nest->lanes)
            return read_transposed(e, term, point);
    }
    Store place = {.buffer = term->buffer, .address = term->affine, .guard = term->guard};
    Access access = locate(e, &place, term->dtype, &e->emitted[term->id], point);
    return read_lanes(e, &access, term->dtype);
}

// All of the tile's rows at once.
static void write_interleaved(Emitter *e, const Store *place, Emitted *emitted, int vector) {
    int lanes = (int)e->nest->lanes;
    int picks[MAX_SHUFFLED_LANES];
    for (int lane = 0; lane < 2 * lanes; lane++)
        picks[lane] = lane;
    LLVMValueRef pairs[2];
    for (int pair = 0; pair < 2; pair++) {
        Point first = {MIN(2 * pair, e->rows - 1), vector};
        Point second = {MIN(2 * pair + 1, e->rows - 1), vector};
        pairs[pair] = code_shuffle(&e->code, emit_spread(e, place->value, first, lanes),
                                   emit_spread(e, place->value, second, lanes), picks, 2 * lanes);
    }
    Access access = {stored_dtype(place->value->dtype), e->rows * lanes};
    for (int lane = 0; lane < access.lanes; lane++)
        picks[lane] = lane % e->rows * lanes + lane / e->rows;
    access.pointer = advance(e, access.dtype, e->buffers[place->buffer],
                             emit_origin(e, &place->address, emitted));
    access.pointer =
        advance(e, access.dtype, access.pointer,
                code_index(&e->code, point_offset(e, &place->address, (Point){0, vector})));
    write_lanes(e, &access, code_shuffle(&e->code, pairs[0], pairs[1], picks, access.lanes));
}

static void mark_past_caches(Emitter *e, LLVMValueRef store) {
    LLVMContextRef context = e->code.context;
    LLVMMetadataRef one =
        LLVMValueAsMetadata(LLVMConstInt(LLVMInt32TypeInContext(context), 1, false));
    LLVMSetAlignment(store, (unsigned)host_machine()->vector_bytes);
    LLVMSetMetadata(store, LLVMGetMDKindIDInContext(context, "nontemporal", strlen("nontemporal")),
                    LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, &one, 1)));
}

// The instruction needs an aligned address. One branch serves all of the tile's vectors, since LLVM
// would move each one's arithmetic down to a branch of its own, where they could not overlap.
static void write_past_caches(Emitter *e, const Store *place, Emitted *emitted) {
    LLVMBuilderRef b = e->builder;
    Access accesses[MAX_TILE] = {0};
    LLVMValueRef values[MAX_TILE] = {0};
    for (int vector = 0; vector < e->vectors; vector++) {
        accesses[vector] = locate(e, place, place->value->dtype, emitted, (Point){0, vector});
        values[vector] = emit_spread(e, place->value, (Point){0, vector}, (int)e->nest->lanes);
    }
    LLVMValueRef address =
        LLVMBuildPtrToInt(b, accesses[0].pointer, code_type(&e->code, DTYPE_I64, 1), "");
    LLVMValueRef spare =
        LLVMBuildAnd(b, address, code_index(&e->code, host_machine()->vector_bytes - 1), "");
    LLVMBasicBlockRef ways[] = {emit_block(e, "unaligned"), emit_block(e, "aligned")};
    LLVMBasicBlockRef after = emit_block(e, "written");
    LLVMBuildCondBr(b, LLVMBuildIsNull(b, spare, ""), ways[true], ways[false]);
    for (int is_aligned = 0; is_aligned < 2; is_aligned++) {
        LLVMPositionBuilderAtEnd(b, ways[is_aligned]);
        for (int vector = 0; vector < e->vectors; vector++) {
            write_lanes(e, &accesses[vector], values[vector]);
            if (is_aligned && is_plain(&accesses[vector]))
                mark_past_caches(e, LLVMGetLastInstruction(ways[true]));
        }
        LLVMBuildBr(b, after);
    }
    LLVMPositionBuilderAtEnd(b, after);
}

// Part of a cache line would gain nothing.
static bool can_stream(const Nest *nest, const Store *place) {
    return is_streamed(nest, place->buffer) && nest->vector_loop != NO_LOOP &&
           ABS(place->address.steps[nest->vector_loop]) == 1 &&
           nest->lanes * dtype_bytes(place->value->dtype) == host_machine()->vector_bytes;
}

void emit_store(Emitter *e, int store, Point point) {
    const Store *place = &e->kernel->stores.at[store];
    Emitted *emitted = &e->emitted[e->kernel->terms.count + store];
    DType dtype = place->value->dtype;
    if (is_interleaved(e->kernel, place, e->nest->vector_loop, e->nest->row_loop) &&
        !mask_at(e, point)) {
        if (point.row == 0)
            write_interleaved(e, place, emitted, point.vector);
        return;
    }
    if (can_stream(e->nest, place)) {
        if (point.vector == 0)
            write_past_caches(e, place, emitted);
        return;
    }
    Access access = locate(e, place, dtype, emitted, point);
    LLVMValueRef x = emit_spread(e, place->value, point, access.lanes);
    if (place->combiner != COMBINE_NONE)
        x = code_combine(&e->code, place->combiner, dtype, read_lanes(e, &access, dtype), x);
    write_lanes(e, &access, x);
}
