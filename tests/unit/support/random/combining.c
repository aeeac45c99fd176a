#include "common/ir/evaluate.h"
#include "tests/unit/support/random/generator.h"

#include <math.h>

// Integers up to this are exact in float32, with room for the two parts of a complex product.
static const double EXACT = 0x1p22;

static Combiner any_combiner(Generator *g, DType dtype) {
    if (dtype == DTYPE_BOOL)
        return (Combiner)between(g, COMBINE_MAX, COMBINE_MIN);
    if (one_in(g, 3))
        return COMBINE_SUM;
    return (Combiner)between(g, COMBINE_SUM,
                             dtype_is(dtype, KIND_COMPLEX) ? COMBINE_PRODUCT : COMBINE_MIN);
}

// x, changed if need be so that any `terms` of its elements combine exactly.
static Value *combinable(Generator *g, Value *x, Combiner combiner, int64_t terms) {
    if (combiner_is_exact(combiner, x->type.dtype))
        return x;
    if (combiner == COMBINE_SUM)
        return tamed(g, x, EXACT / (double)MAX(terms, 1));
    if (terms <= 8 || g->recipe.inexact)
        return tamed(g, x, 4);
    Builder *b = g->b;
    Value *one = build_real(b, x->type.dtype, 1);
    Value *minus_one = build_real(b, x->type.dtype, -1);
    Value *is_one = build_binary(b, &prim_equal, x, one);
    return with_bound(g, build_select(b, is_one, minus_one, one), 1);
}

static Value *combined(Generator *g, Value *result, const Value *x, Combiner combiner,
                       int64_t terms) {
    if (combiner == COMBINE_PRODUCT || terms == 0)
        return result;
    return with_bound(g, result, bound_of(g, x) * (combiner == COMBINE_SUM ? (double)terms : 1));
}

// The first place of the best element, which often goes on to be an index, as in k-means.
static Value *make_arg_reduce(Generator *g, Value *x, int axis) {
    int64_t extent = x->type.shape.at[axis];
    Combiner combiner = (Combiner)between(g, COMBINE_MAX, COMBINE_MIN);
    Value *places = build_arg_reduce(g->b, x, axis, combiner, one_in(g, 2) ? DTYPE_I32 : DTYPE_I64);
    Dims row = DIMS(between(g, 1, 9));
    Dims shape = dims_join(places->type.shape, row);
    if (extent == 0 || !fits(g, shape) || one_in(g, 2))
        return places;
    places = build_check_index(g->b, places, build_size(g->b, x, axis));
    Value *rows = value_of_type(g, (Type){DTYPE_F32, shape});
    rows = combinable(g, rows, COMBINE_SUM, dims_product(places->type.shape));
    return build_segment_reduce(g->b, rows, VALUES(places), dims_join(DIMS(extent), row),
                                COMBINE_SUM);
}

Value *make_reduce(Generator *g, const Primitive *primitive) {
    (void)primitive;
    Value *x = any_value(g, KIND_ANY, 1);
    Dims axes = any_axes(g, x->type.shape.rank);
    if (dtype_is(x->type.dtype, KIND_REAL) && one_in(g, 5))
        return make_arg_reduce(g, x, (int)axes.at[0]);
    Combiner combiner = any_combiner(g, x->type.dtype);
    int64_t terms = dims_product(dims_pick(x->type.shape, axes));
    x = combinable(g, x, combiner, terms);
    Value *result = combined(g, build_reduce(g->b, x, axes, combiner), x, combiner, terms);
    if (!dtype_is(x->type.dtype, KIND_NUMBER) || !one_in(g, 4))
        return result;
    // Back over its operand, as in a softmax or a normalisation.
    Dims kept = dims_without(dims_sequence(0, x->type.shape.rank), axes);
    return build_subtract(g->b, x, build_broadcast(g->b, result, x->type.shape, kept));
}

Value *make_scan(Generator *g, const Primitive *primitive) {
    (void)primitive;
    Value *x = any_value(g, KIND_ANY, 1);
    int axis = between(g, 0, x->type.shape.rank - 1);
    Combiner combiner = any_combiner(g, x->type.dtype);
    int64_t terms = x->type.shape.at[axis];
    x = combinable(g, x, combiner, terms);
    return combined(g, build_scan(g->b, x, axis, combiner, one_in(g, 2)), x, combiner, terms);
}

// And segment_reduce.
Value *make_scatter(Generator *g, const Primitive *primitive) {
    bool has_base = primitive == &prim_scatter;
    Value *x = any_value(g, KIND_ANY, 1);
    DType dtype = x->type.dtype;
    int rank = x->type.shape.rank;
    int indexed = one_in(g, 4) ? MIN(2, rank) : 1;
    // x is the base, or else the updates.
    Dims places = has_base ? any_shape(g, between(g, 0, 2))
                           : dims_slice(x->type.shape, 0, between(g, 1, MIN(rank, 2)));
    Dims row = dims_slice(x->type.shape, has_base ? indexed : places.rank, rank);
    Dims shape = has_base ? x->type.shape : dims_join(any_shape(g, indexed), row);
    Combiner combiner = has_base && one_in(g, 3) ? COMBINE_NONE : any_combiner(g, dtype);
    if (!fits(g, shape) || !fits(g, dims_join(places, row)) ||
        (combiner == COMBINE_PRODUCT && dtype_is(dtype, KIND_COMPLEX))) // that one is not exact
        return NULL;
    int64_t terms = dims_product(places) + 1;
    Value *updates = has_base ? value_of_type(g, (Type){dtype, dims_join(places, row)}) : x;
    updates = combinable(g, updates, combiner, terms);
    Type index_type = {any_dtype(g, KIND_SIGNED), places};
    Value *indices[2];
    for (int i = 0; i < indexed; i++)
        indices[i] = indices_for(g, index_type, shape.at[i], false);
    if (!has_base)
        return build_segment_reduce(g->b, updates, (Values){indices, indexed}, shape, combiner);
    Value *base = combinable(g, x, combiner, terms);
    return build_scatter(g->b, base, updates, (Values){indices, indexed}, combiner);
}

// Both factors, such that `terms` products add up exactly. Returns the sum's bound.
static double make_factors(Generator *g, Value **x, Dims shape, int64_t terms, Value **y) {
    double limit = sqrt(EXACT / (double)MAX(terms, 1));
    *x = tamed(g, *x, limit);
    *y = tamed(g, value_of_type(g, (Type){(*x)->type.dtype, shape}), limit);
    return 2 * bound_of(g, *x) * bound_of(g, *y) * (double)MAX(terms, 1);
}

static Value *channel_constants(Generator *g, const Value *product) {
    Type type = product->type;
    type.shape = dims_slice(type.shape, type.shape.rank - !one_in(g, 4), MAX_RANK);
    return build_constant(g->b, tensor_of_small_integers(g->b->program->arena, g->random, type, 1));
}

// The compiler folds later constants into constant weights, which changes rounding. So here such
// a product gets constants that are exact, and then an activation that no others can cross.
static Value *as_layer(Generator *g, Value *product, Value *x, Value *y, double bound) {
    Builder *b = g->b;
    bool has_weights =
        g->depth > 0 || value_constant(b->program, x) || value_constant(b->program, y);
    if (!has_weights || !dtype_is(product->type.dtype, KIND_FLOAT))
        return with_bound(g, product, bound);
    int steps = between(g, 0, 3);
    for (int i = 0; i < steps; i++) {
        const Primitive *step = one_in(g, 2) ? &prim_multiply : &prim_subtract;
        product = build_binary(b, step, product, channel_constants(g, product));
    }
    product = build_binary(b, &prim_maximum, product, build_real(b, product->type.dtype, -99));
    return with_bound(g, product, bound + steps);
}

static bool is_affordable(const Generator *g, double multiplications) {
    return multiplications <= 16 * (double)g->max_elements;
}

// These two go with weights that are too many for the cache, and so reach the library.
static Value *wide_matrix(Generator *g, bool transposed) {
    int rows = between(g, 5, 20);
    int depth = between(g, 260, 330);
    Dims batch = one_in(g, 4) ? DIMS(2) : NO_DIMS;
    Dims matrix = transposed ? DIMS(depth, rows) : DIMS(rows, depth);
    return value_of_type(g, (Type){DTYPE_F32, dims_join(batch, matrix)});
}

static Value *wide_image(Generator *g) {
    Dims shape = DIMS(between(g, 1, 3));
    for (int spatial = between(g, 1, 2); spatial > 0; spatial--)
        dims_append(&shape, between(g, 2, 4));
    dims_append(&shape, between(g, 100, 130));
    return value_of_type(g, (Type){DTYPE_F32, shape});
}

Value *make_dot(Generator *g, const Primitive *primitive) {
    (void)primitive;
    bool transpose_x = one_in(g, 3);
    bool is_wide = g->is_large && one_in(g, 2);
    Value *x = is_wide ? wide_matrix(g, transpose_x)
                       : any_value(g, one_in(g, 2) ? KIND_FLOAT : KIND_NUMBER, 2);
    Dims left = x->type.shape;
    bool transpose_y = one_in(g, 3);
    int64_t depth = left.at[left.rank - 1 - transpose_x];
    int64_t columns = is_wide ? between(g, 260, 330) : any_extent(g);
    Dims batch = dims_slice(left, 0, left.rank - 2);
    Dims right = dims_join(batch, transpose_y ? DIMS(columns, depth) : DIMS(depth, columns));
    Dims result = dims_join(batch, DIMS(left.at[left.rank - 2 + transpose_x], columns));
    if (!fits(g, right) || !fits(g, result) ||
        !is_affordable(g, (double)dims_product(result) * (double)depth))
        return NULL;
    Value *y;
    double bound = make_factors(g, &x, right, depth, &y);
    Value *product = one_in(g, 2) ? build_dot(g->b, x, y, transpose_x, transpose_y)
                                  : build_dot(g->b, y, x, !transpose_y, !transpose_x);
    return as_layer(g, product, x, y, bound);
}

Value *make_convolution(Generator *g, const Primitive *primitive) {
    (void)primitive;
    bool is_wide = g->is_large && one_in(g, 2);
    unsigned kinds = one_in(g, 2) ? KIND_FLOAT : KIND_NUMBER;
    Value *x = is_wide ? wide_image(g) : any_value(g, kinds, between(g, 3, 4));
    int spatial = x->type.shape.rank - 2;
    int64_t channels = x->type.shape.at[spatial + 1];
    int64_t groups = 1;
    if (!is_wide && one_in(g, 2))
        groups = channels % 2 == 0 && one_in(g, 2) ? 2 : channels;
    if (channels == 0)
        return NULL;
    Attributes a = {0};
    Dims filter = NO_DIMS;
    double places = (double)x->type.shape.at[0];
    for (int i = 0; i < spatial; i++) {
        dims_append(&filter, between(g, 1, 3));
        dims_append(&a.strides, one_in(g, 3) ? between(g, 2, 3) : 1);
        dims_append(&a.dilations, one_in(g, 5) ? 2 : 1);
        dims_append(&a.low, between(g, 0, filter.at[i] - !one_in(g, 8)));
        dims_append(&a.high, between(g, 0, filter.at[i] - !one_in(g, 8)));
        int64_t padded = x->type.shape.at[1 + i] + a.low.at[i] + a.high.at[i];
        places *= (double)MAX(padded - filter.at[i] + 1, 1) / (double)a.strides.at[i];
    }
    dims_append(&filter, channels / groups);
    int64_t terms = dims_product(filter);
    dims_append(&filter, is_wide ? between(g, 70000, 80000) / terms
                                 : groups * between(g, 1, groups > 1 ? 2 : 18));
    // Plain evaluation takes longer over a convolution's term than over a product's.
    if (!fits(g, filter) || !is_affordable(g, 2 * places * (double)dims_product(filter)))
        return NULL;
    Value *weights;
    double bound = make_factors(g, &x, filter, terms, &weights);
    return as_layer(g, build_convolution(g->b, x, weights, &a), x, weights, bound);
}

// And top_distinct.
Value *make_top_k(Generator *g, const Primitive *primitive) {
    Value *x = any_value(g, primitive->kinds, 1);
    int64_t width = x->type.shape.at[x->type.shape.rank - 1];
    int64_t count = one_in(g, 6) ? between(g, 0, width) : MIN(width, 5) / between(g, 1, 3);
    TopK best = (primitive == &prim_top_k ? build_top_k : build_top_distinct)(
        g->b, x, width > 0 && !one_in(g, 10) ? MAX(count, 1) : count);
    LIST_PUSH(g->b->program->arena, &g->pool, best.indices);
    return primitive == &prim_top_k ? with_bound(g, best.values, bound_of(g, x)) : best.values;
}

Value *make_sort(Generator *g, const Primitive *primitive) {
    Value *keys = any_value(g, KIND_INTEGER, 1);
    return build_unary(g->b, primitive,
                       build_convert(g->b, keys, one_in(g, 2) ? DTYPE_U32 : DTYPE_U64));
}

Value *make_kth_largest(Generator *g, const Primitive *primitive) {
    Value *x = any_value(g, KIND_INTEGER, 1);
    int64_t width = x->type.shape.at[x->type.shape.rank - 1];
    if (width == 0)
        return NULL;
    x = build_convert(g->b, x, one_in(g, 2) ? DTYPE_F32 : DTYPE_I32);
    return build(g->b, primitive, &(Attributes){.count = between(g, 1, width)}, VALUES(x));
}
