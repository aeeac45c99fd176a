#include "common/kernel/terms.h"

#include "common/primitives/elementwise.h"

#include <string.h>
#include <xxhash.h>

// Terms are compared as bytes, so each starts from blank(), whose padding is zero.
#define IDENTITY_BYTES offsetof(Term, id)

static guint hash_term(const void *term) {
    return (guint)XXH3_64bits(term, IDENTITY_BYTES);
}

static gboolean terms_equal(const void *a, const void *b) {
    return memcmp(a, b, IDENTITY_BYTES) == 0;
}

static void free_table(void *table) {
    g_hash_table_unref(table);
}

Kernel *kernel_create(Arena *arena) {
    Kernel *k = ARENA_NEW(arena, Kernel);
    k->arena = arena;
    k->shared = g_hash_table_new(hash_term, terms_equal);
    arena_adopt(arena, k->shared, free_table);
    return k;
}

static void blank(Term *term, TermKind kind, DType dtype) {
    memset(term, 0, sizeof *term);
    term->kind = kind;
    term->dtype = dtype;
}

int term_inputs(const Term *term, const Term *inputs[MAX_TERM_INPUTS]) {
    const Term *candidates[] = {term->operands[0], term->operands[1], term->operands[2],
                                term->guard, term->affine.dynamic};
    int count = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++)
        if (candidates[i])
            inputs[count++] = candidates[i];
    return count;
}

void term_note_dependences(const Kernel *k, Term *term) {
    const Term *inputs[MAX_TERM_INPUTS];
    term->loops = affine_loops(&term->affine);
    term->late = term->kind == TERM_ACCUMULATE;
    for (int i = term_inputs(term, inputs) - 1; i >= 0; i--) {
        term->loops |= inputs[i]->loops;
        term->late |= inputs[i]->late;
    }
    if (term->kind == TERM_ACCUMULATE)
        term->loops = k->running ? term->loops | k->accumulating : term->loops & ~k->accumulating;
}

static const Term *share(Kernel *k, const Term *wanted) {
    Term *term = g_hash_table_lookup(k->shared, wanted);
    if (term)
        return term;
    term = arena_copy(k->arena, wanted, sizeof *wanted);
    term->id = k->terms.count;
    term_note_dependences(k, term);
    LIST_PUSH(k->arena, &k->terms, term);
    g_hash_table_add(k->shared, term);
    return term;
}

const Term *term_constant(Kernel *k, DType dtype, Scalar value) {
    Term term;
    blank(&term, TERM_CONSTANT, dtype);
    term.constant = scalar_round(dtype, value);
    return share(k, &term);
}

const Term *term_real(Kernel *k, DType dtype, double value) {
    return term_constant(k, dtype, scalar_convert(DTYPE_F64, dtype, (Scalar){.real = value}));
}

const Term *term_integer(Kernel *k, DType dtype, int64_t value) {
    return term_constant(k, dtype, scalar_convert(DTYPE_I64, dtype, (Scalar){.integer = value}));
}

static const Term *applied(Kernel *k, const Primitive *primitive, DType dtype,
                           const Term *const *operands) {
    Term term;
    blank(&term, TERM_APPLY, dtype);
    term.primitive = primitive;
    for (int i = 0; i < primitive->arity; i++)
        term.operands[i] = operands[i];
    return share(k, &term);
}

// NULL unless all of the operands are constant.
static const Term *folded(Kernel *k, const Primitive *primitive, DType result,
                          const Term *const *operands) {
    Scalar values[3];
    for (int i = 0; i < MIN(primitive->arity, 3); i++) {
        if (operands[i]->kind != TERM_CONSTANT)
            return NULL;
        values[i] = operands[i]->constant;
    }
    bool flushed = flush_subnormals(true);
    Scalar value = primitive->compute(operands[0]->dtype, values);
    flush_subnormals(flushed);
    return term_constant(k, result, value);
}

// The ends of an affine's range over the loops, if it has no dynamic part.
static Range affine_range(const Kernel *k, const Affine *affine) {
    Range range = {affine->constant, affine->constant + 1};
    for (int loop = 0; loop < k->extents.rank; loop++) {
        int64_t reach = affine->steps[loop] * MAX(k->extents.at[loop] - 1, 0);
        *(reach < 0 ? &range.start : &range.end) += reach;
    }
    return range;
}

static bool fits_int32(Range range) {
    return range.start > INT32_MIN && range.end < INT32_MAX;
}

static bool is_small_index(const Kernel *k, const Term *term, Affine *affine) {
    bool is_constant = term->kind == TERM_CONSTANT && ABS(term->constant.integer / 2) < INT32_MAX;
    *affine = is_constant ? (Affine){.constant = term->constant.integer} : term->affine;
    return term->dtype == DTYPE_I64 && (is_constant || term->kind == TERM_INDEX) &&
           !affine->dynamic && fits_int32(affine_range(k, affine));
}

// Sums of indices stay affine, and are compared in 32 bits, which fill a vector with twice as many.
static const Term *on_indices(Kernel *k, const Primitive *primitive, const Term *const *operands) {
    Affine x;
    Affine y;
    if (primitive->arity != 2 || !is_small_index(k, operands[0], &x) ||
        !is_small_index(k, operands[1], &y))
        return NULL;
    if (primitive == &prim_add || primitive == &prim_subtract)
        return term_index(k, DTYPE_I64,
                          affine_add(k, x, affine_scale(k, y, primitive == &prim_add ? 1 : -1, 0)));
    if (is_comparison(primitive))
        return term_binary(k, primitive, term_index(k, DTYPE_I32, x), term_index(k, DTYPE_I32, y));
    return NULL;
}

const Term *term_apply(Kernel *k, const Primitive *primitive, const Term *const *operands) {
    const int arity = primitive->arity;
    g_assert(arity >= 1 && arity <= 3);
    DType dtype = operands[arity - 1]->dtype;
    DType result = is_comparison(primitive) ? DTYPE_BOOL : dtype;
    if (primitive == &prim_select) {
        if (operands[0]->kind == TERM_CONSTANT || operands[1] == operands[2])
            return operands[operands[0]->constant.bits ? 1 : 2];
        return applied(k, primitive, dtype, operands);
    }
    if (dtype_widened(dtype) != dtype) {
        const Term *wide[] = {operands[0], operands[0], operands[0]};
        for (int i = 0; i < arity; i++)
            wide[i] = term_convert(k, operands[i], dtype_widened(dtype));
        return term_convert(k, term_apply(k, primitive, wide), result);
    }
    if (primitive->expand)
        return primitive->expand(k, operands);
    const Term *simpler = folded(k, primitive, result, operands);
    simpler = simpler ? simpler : on_indices(k, primitive, operands);
    return simpler ? simpler : applied(k, primitive, result, operands);
}

const Term *term_unary(Kernel *k, const Primitive *primitive, const Term *x) {
    return term_apply(k, primitive, (const Term *[]){x, x, x});
}

const Term *term_binary(Kernel *k, const Primitive *primitive, const Term *x, const Term *y) {
    return term_apply(k, primitive, (const Term *[]){x, y, y});
}

const Term *term_select(Kernel *k, const Term *condition, const Term *if_true,
                        const Term *if_false) {
    return term_apply(k, &prim_select, (const Term *[]){condition, if_true, if_false});
}

const Term *term_convert(Kernel *k, const Term *x, DType dtype) {
    if (x->dtype == dtype)
        return x;
    if (x->kind == TERM_CONSTANT)
        return term_constant(k, dtype, scalar_convert(x->dtype, dtype, x->constant));
    // The 16-bit floats convert only to and from float32.
    bool narrow = dtype_widened(x->dtype) != x->dtype || dtype_widened(dtype) != dtype;
    if (narrow && x->dtype != DTYPE_F32 && dtype != DTYPE_F32)
        x = term_convert(k, x, DTYPE_F32);
    return applied(k, &prim_convert, dtype, &x);
}

const Term *term_bitcast(Kernel *k, const Term *x, DType dtype) {
    if (x->dtype == dtype)
        return x;
    if (x->kind == TERM_CONSTANT) {
        uint64_t element = 0;
        uint64_t kept = 0;
        scalar_store(x->dtype, &element, x->constant);
        Scalar value = scalar_load(dtype, &element);
        scalar_store(dtype, &kept, value);
        if (kept == element) // not so for some NaNs
            return term_constant(k, dtype, value);
    }
    return applied(k, &prim_bitcast, dtype, &x);
}

const Term *term_check(Kernel *k, Node *node, const Term *ok, const Term *x) {
    if (ok->kind == TERM_CONSTANT && ok->constant.bits)
        return x;
    Term term;
    blank(&term, TERM_APPLY, x->dtype);
    term.primitive = &prim_check;
    term.operands[0] = ok;
    term.operands[1] = x;
    term.buffer = k->checks.count;
    LIST_PUSH(k->arena, &k->checks, node);
    return share(k, &term);
}

const Term *term_within(Kernel *k, Affine index, int64_t extent) {
    Range range = affine_range(k, &index);
    bool fixed = !index.dynamic;
    if (fixed && (range.end <= 0 || range.start >= extent))
        return term_integer(k, DTYPE_BOOL, 0);
    if (fixed && range.start >= 0 && range.end <= extent)
        return term_integer(k, DTYPE_BOOL, 1);
    // Read as unsigned, a negative index is too large.
    bool small = fixed && fits_int32(range) && extent < INT32_MAX;
    DType compared = small ? DTYPE_U32 : DTYPE_U64;
    const Term *value = term_index(k, small ? DTYPE_I32 : DTYPE_I64, index);
    return term_binary(k, &prim_less, term_convert(k, value, compared),
                       term_integer(k, compared, extent));
}

const Term *term_both(Kernel *k, const Term *a, const Term *b) {
    if (a && a->kind == TERM_CONSTANT)
        return a->constant.bits ? term_both(k, NULL, b) : a;
    if (b && b->kind == TERM_CONSTANT)
        return b->constant.bits ? a : b;
    if (!a || !b)
        return a ? a : b;
    return term_binary(k, &prim_bit_and, a, b);
}

const Term *term_index(Kernel *k, DType dtype, Affine affine) {
    if (!affine.dynamic && affine_loops(&affine) == 0)
        return term_integer(k, dtype, affine.constant);
    Term term;
    blank(&term, TERM_INDEX, dtype);
    term.affine = affine;
    return share(k, &term);
}

const Term *term_load(Kernel *k, DType dtype, int buffer, Affine address, const Term *guard) {
    Term term;
    blank(&term, TERM_LOAD, dtype);
    term.buffer = buffer;
    term.affine = address;
    term.guard = guard;
    return share(k, &term);
}

static const Term *accumulation(Kernel *k, DType dtype, Combiner combiner, const Term *x,
                                const Term *factor) {
    Term term;
    blank(&term, TERM_ACCUMULATE, dtype);
    term.combiner = combiner;
    term.operands[0] = x;
    term.operands[1] = factor;
    return share(k, &term);
}

const Term *term_accumulate(Kernel *k, Combiner combiner, const Term *x, const Term *factor) {
    return accumulation(k, x->dtype, combiner, x, factor);
}

const Term *term_sum_pairs(Kernel *k, const Term *x, const Term *factor) {
    return accumulation(k, DTYPE_F32, COMBINE_SUM, x, factor);
}

Affine affine_loop(int loop) {
    Affine affine = {0};
    affine.steps[loop] = 1;
    return affine;
}

Affine affine_of_term(Kernel *k, const Term *integer) {
    integer = term_convert(k, integer, DTYPE_I64);
    // A constant that no tensor could reach stays a term, whose arithmetic wraps.
    if (integer->kind == TERM_CONSTANT && integer->constant.bits <= INT32_MAX)
        return (Affine){.constant = integer->constant.integer};
    return (Affine){.dynamic = integer};
}

Affine affine_scale(Kernel *k, Affine affine, int64_t factor, int64_t addend) {
    affine.constant = affine.constant * factor + addend;
    for (int loop = 0; loop < MAX_RANK; loop++)
        affine.steps[loop] *= factor;
    if (affine.dynamic && factor != 1)
        affine.dynamic =
            term_binary(k, &prim_multiply, affine.dynamic, term_integer(k, DTYPE_I64, factor));
    return affine;
}

Affine affine_add(Kernel *k, Affine a, Affine b) {
    a.constant += b.constant;
    for (int loop = 0; loop < MAX_RANK; loop++)
        a.steps[loop] += b.steps[loop];
    if (b.dynamic)
        a.dynamic = a.dynamic ? term_binary(k, &prim_add, a.dynamic, b.dynamic) : b.dynamic;
    return a;
}

unsigned affine_loops(const Affine *affine) {
    unsigned loops = affine->dynamic ? affine->dynamic->loops : 0;
    for (int loop = 0; loop < MAX_RANK; loop++)
        loops |= (unsigned)(affine->steps[loop] != 0) << loop;
    return loops;
}
