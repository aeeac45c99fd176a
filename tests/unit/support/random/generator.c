// Random choices, and the values that makers start from.
#include "tests/unit/support/random/generator.h"

#include <math.h>

enum {
    SMALL = 4 // the size of the integers that inputs hold
};

int between(Generator *g, int64_t low, int64_t high) {
    return g_rand_int_range(g->random, (int)low, (int)high + 1);
}

bool one_in(Generator *g, int times) {
    return between(g, 1, times) == 1;
}

DType any_dtype(Generator *g, unsigned kinds) {
    if (dtype_is(DTYPE_F32, kinds) && (g->is_uniform ? !one_in(g, 8) : one_in(g, 3)))
        return DTYPE_F32;
    for (;;) {
        DType dtype = (DType)between(g, DTYPE_BOOL, DTYPE_COUNT - 1);
        if (dtype_is(dtype, kinds))
            return dtype;
    }
}

int64_t any_extent(Generator *g) {
    if (g->is_uniform)
        return g->palette[2];
    if (one_in(g, 60))
        return 0;
    return one_in(g, 8) ? 1 : g->palette[between(g, 0, PALETTE_SIZE - 1)];
}

bool fits(const Generator *g, Dims shape) {
    double elements = 1;
    for (int i = 0; i < shape.rank; i++)
        elements *= (double)MAX(shape.at[i], 1);
    return shape.rank <= 5 && elements <= (double)g->max_elements;
}

Dims any_shape(Generator *g, int rank) {
    Dims shape = NO_DIMS;
    for (int i = 0; i < rank; i++)
        dims_append(&shape, any_extent(g));
    while (!fits(g, shape)) {
        int64_t *extent = &shape.at[between(g, 0, rank - 1)];
        *extent = (*extent + 3) / 4;
    }
    return shape;
}

Dims any_axes(Generator *g, int rank) {
    int mask = rank > 0 ? between(g, 1, (1 << rank) - 1) : 0;
    if (one_in(g, 2))
        mask &= -mask;
    Dims axes = NO_DIMS;
    for (int axis = 0; axis < rank; axis++)
        if (mask >> (rank - 1 - axis) & 1)
            dims_append(&axes, axis);
    return axes;
}

double bound_of(const Generator *g, const Value *value) {
    if (value->type.dtype == DTYPE_BOOL)
        return 1;
    double bound =
        (guint)value->id < g->bounds->len ? g_array_index(g->bounds, double, value->id) : 0;
    return bound > 0 ? bound : INFINITY;
}

Value *with_bound(Generator *g, Value *value, double bound) {
    if ((guint)value->id >= g->bounds->len)
        g_array_set_size(g->bounds, (guint)value->id + 1);
    // Rounding keeps an integer an integer, but float16 soon overflows.
    if (dtype_is(value->type.dtype, KIND_INEXACT) && bound <= 0x1p15)
        g_array_index(g->bounds, double, value->id) = MAX(bound, 1);
    return value;
}

Value *source_of(Generator *g, const Tensor *tensor) {
    if (g->depth > 0 || one_in(g, 5))
        return build_constant(g->b, tensor);
    Program *program = g->b->program;
    Port port = {.kind = one_in(g, 5) ? PORT_VARIABLE : PORT_FEED,
                 .name = arena_printf(program->arena, "in%d", program->inputs.count)};
    bind_input(program->arena, &g->inputs, port.name, tensor);
    return program_add_input(program, port, tensor->type);
}

// Fractions and now and then an extreme, or integers of any size.
static void fill_wildly(Generator *g, Tensor *tensor) {
    static const double extremes[] = {-0.0, 0.5, -2.5, 3e9, -1e19, INFINITY, -INFINITY, NAN};
    DType dtype = dtype_component(tensor->type.dtype);
    bool has_extremes = !g->recipe.inexact && one_in(g, 2);
    for (int64_t at = 0; at < type_bytes(tensor->type); at += dtype_bytes(dtype)) {
        Scalar element = {.real = g_rand_double_range(g->random, -3, 3)};
        if (!dtype_is(dtype, KIND_FLOAT)) {
            element.bits = (uint64_t)g_rand_int(g->random) << 32;
            element.bits |= g_rand_int(g->random);
        }
        if (has_extremes && one_in(g, 8)) {
            Scalar extreme = {.real = extremes[between(g, 0, G_N_ELEMENTS(extremes) - 1)]};
            element = scalar_convert(DTYPE_F64, dtype, extreme);
        }
        scalar_store(dtype, (char *)tensor->data + at, element);
    }
}

Value *new_source(Generator *g, Type type) {
    Tensor *tensor = tensor_of_small_integers(g->b->program->arena, g->random, type, SMALL);
    if (!g->recipe.inexact && !one_in(g, 4))
        return with_bound(g, source_of(g, tensor), SMALL);
    fill_wildly(g, tensor);
    return source_of(g, tensor);
}

// The pool's values in turn, from one that is probably recent.
static int first_candidate(Generator *g) {
    return one_in(g, 3) ? between(g, 0, g->pool.count) : 0;
}

static Value *candidate(const Generator *g, int position) {
    return g->pool.at[g->pool.count - 1 - position % g->pool.count];
}

Value *any_value(Generator *g, unsigned kinds, int min_rank) {
    int first = first_candidate(g);
    for (int i = one_in(g, 10) ? g->pool.count : 0; i < g->pool.count; i++) {
        Value *value = candidate(g, first + i);
        if (value->type.shape.rank < min_rank)
            continue;
        if (dtype_is(value->type.dtype, kinds))
            return value;
        if (one_in(g, 2))
            return build_convert(g->b, value, any_dtype(g, kinds));
    }
    int rank = g->is_uniform || one_in(g, 2) ? 2 : between(g, 0, 4);
    DType dtype = any_dtype(g, kinds);
    Dims shape = any_shape(g, MAX(rank, min_rank));
    int64_t room = dims_product(shape) > 0 ? g->max_elements / dims_product(shape) / 2 : 0;
    if (g->is_large && shape.rank > 0 && room > 1) {
        int64_t *extent = &shape.at[one_in(g, 2) ? 0 : between(g, 0, shape.rank - 1)];
        *extent = between(g, *extent * room / 4, *extent * room);
    }
    Value *value = new_source(g, (Type){dtype, shape});
    LIST_PUSH(g->b->program->arena, &g->pool, value);
    return value;
}

static Value *new_broadcast(Generator *g, Type type) {
    Dims axes = dims_without(dims_sequence(0, type.shape.rank), any_axes(g, type.shape.rank));
    Value *source = new_source(g, (Type){type.dtype, dims_pick(type.shape, axes)});
    return with_bound(g, build_broadcast(g->b, source, type.shape, axes), bound_of(g, source));
}

// The numbers that algebraic rules look for.
static Value *new_splat(Generator *g, Type type) {
    static const double numbers[] = {0, -0.0, 1, 1, -1, 2, 4};
    double number = numbers[between(g, 0, G_N_ELEMENTS(numbers) - 1)];
    return with_bound(g, build_full(g->b, type, number), fabs(number));
}

Value *value_of_type(Generator *g, Type type) {
    int first = first_candidate(g);
    for (int i = 0; i < g->pool.count; i++) {
        Value *value = candidate(g, first + i);
        bool same_shape = dims_equal(value->type.shape, type.shape);
        if (dims_product(value->type.shape) != dims_product(type.shape) ||
            !one_in(g, same_shape ? 2 : 4))
            continue;
        Value *converted = build_convert(g->b, build_reshape(g->b, value, type.shape), type.dtype);
        return with_bound(g, converted, bound_of(g, value));
    }
    if (one_in(g, 5))
        return new_splat(g, type);
    return one_in(g, 3) ? new_broadcast(g, type) : new_source(g, type);
}

Value *indices_for(Generator *g, Type type, int64_t extent, bool valid) {
    if (!valid && one_in(g, 4))
        return value_of_type(g, type);
    Tensor *tensor = tensor_create(g->b->program->arena, type, g->b->error);
    int beyond = !valid && one_in(g, 2);
    int64_t highest = (int64_t)MIN(scalar_highest(type.dtype).bits, (uint64_t)MAX(extent - 1, 0));
    bool in_a_row = one_in(g, 4);
    for (int64_t i = 0; i < tensor_count(tensor); i++) {
        int64_t index = in_a_row ? i % (highest + 1) : between(g, -beyond, highest + beyond);
        tensor_set(tensor, i, (Scalar){.integer = index});
    }
    return in_a_row ? build_constant(g->b, tensor) : source_of(g, tensor);
}

static Value *remainder_of(Builder *b, Value *x, double limit) {
    Value *divisor = build_integer(b, DTYPE_I32, (int64_t)limit + 1);
    Value *rest = build_binary(b, &prim_remainder, build_convert(b, x, DTYPE_I32), divisor);
    return build_convert(b, rest, x->type.dtype);
}

static Value *without_odd_bits(Builder *b, Value *x, double for_nan) {
    Value *flushed = build_add(b, x, build_real(b, x->type.dtype, 0));
    Value *is_number = build_binary(b, &prim_equal, x, x);
    return build_select(b, is_number, flushed, build_real(b, x->type.dtype, for_nan));
}

static Value *on_each_part(Builder *b, Value *x, Value *(*change)(Builder *, Value *, double),
                           double argument) {
    if (!dtype_is(x->type.dtype, KIND_COMPLEX))
        return change(b, x, argument);
    Value *re = change(b, build_unary(b, &prim_real, x), argument);
    Value *im = change(b, build_unary(b, &prim_imag, x), argument);
    return build_binary(b, &prim_make_complex, re, im);
}

Value *tamed(Generator *g, Value *x, double limit) {
    if (g->recipe.inexact || !dtype_is(x->type.dtype, KIND_INEXACT) || bound_of(g, x) <= limit)
        return x;
    limit = floor(MIN(limit, SMALL));
    return with_bound(g, on_each_part(g->b, x, remainder_of, limit), limit);
}

Value *settled(Generator *g, Value *x) {
    if (!dtype_is(x->type.dtype, KIND_INEXACT))
        return x;
    return with_bound(g, on_each_part(g->b, x, without_odd_bits, 3), bound_of(g, x));
}
