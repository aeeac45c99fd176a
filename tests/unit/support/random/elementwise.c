#include "tests/unit/support/random/generator.h"

#include <math.h>

static double bound_after(const Generator *g, const Primitive *primitive, Values x) {
    double first = bound_of(g, x.at[0]);
    double last = bound_of(g, x.at[x.count - 1]);
    bool is_complex = dtype_is(x.at[0]->type.dtype, KIND_COMPLEX);
    if (primitive == &prim_add || primitive == &prim_subtract)
        return first + last;
    if (primitive == &prim_multiply)
        return (1 + is_complex) * first * last;
    if (primitive == &prim_maximum || primitive == &prim_minimum || primitive == &prim_negate ||
        (primitive == &prim_abs && !is_complex))
        return MAX(first, last);
    return INFINITY;
}

static Values operands_for(Generator *g, const Primitive *primitive, unsigned kinds) {
    Values operands = {0};
    Value *first = any_value(g, kinds, 0);
    for (int i = 0, place = between(g, 0, primitive->arity - 1); i < primitive->arity; i++) {
        Value *operand = i == place ? first : value_of_type(g, first->type);
        LIST_PUSH(g->b->program->arena, &operands, operand);
    }
    return operands;
}

Value *make_arithmetic(Generator *g, const Primitive *primitive) {
    Values x = operands_for(g, primitive, primitive->kinds);
    // A divisor's zero gives an infinity its sign, and a zero part picks a complex root's side.
    if (primitive == &prim_divide ||
        (primitive == &prim_sqrt && dtype_is(x.at[0]->type.dtype, KIND_COMPLEX)))
        x.at[x.count - 1] = settled(g, x.at[x.count - 1]);
    return with_bound(g, build(g->b, primitive, NULL, x), bound_after(g, primitive, x));
}

// Their accuracy has tests of its own. Here they get eighths, from -1/2 to 1/2 or from -4 to 4,
// where their error is relative to the result. That rules out complex numbers, whose parts cancel,
// and the negative side of the gamma functions, with its roots.
Value *make_special(Generator *g, const Primitive *primitive) {
    Values x = operands_for(g, primitive, g->recipe.inexact ? primitive->kinds : KIND_FLOAT);
    if (g->recipe.inexact)
        return build(g->b, primitive, NULL, x);
    if (g->depth > 0)
        return NULL;
    for (int i = 0; i < x.count; i++) {
        Value *small = tamed(g, x.at[i], 4);
        if (primitive == &prim_lgamma || primitive == &prim_digamma)
            small = build_unary(g->b, &prim_abs, small);
        Value *scale = build_real(g->b, small->type.dtype, between(g, 1, 8) / 8.0);
        x.at[i] = settled(g, build_multiply(g->b, small, scale));
    }
    Value *result = build(g->b, primitive, NULL, x);
    LIST_PUSH(g->b->program->arena, &g->approximate, result);
    return NULL;
}

Value *make_select(Generator *g, const Primitive *primitive) {
    Value *x = any_value(g, KIND_ANY, 0);
    Value *y = value_of_type(g, x->type);
    Value *condition = value_of_type(g, (Type){DTYPE_BOOL, x->type.shape});
    return with_bound(g, build(g->b, primitive, NULL, VALUES(condition, x, y)),
                      MAX(bound_of(g, x), bound_of(g, y)));
}

Value *make_convert(Generator *g, const Primitive *primitive) {
    Value *x = any_value(g, KIND_ANY, 0);
    Attributes attributes = {.dtype = any_dtype(g, KIND_ANY)};
    return with_bound(g, build(g->b, primitive, &attributes, VALUES(x)), bound_of(g, x));
}

// And reinterpret.
Value *make_bitcast(Generator *g, const Primitive *primitive) {
    unsigned kinds = primitive->kinds;
    Value *x = any_value(g, kinds, 0);
    int bytes = dtype_bytes(x->type.dtype);
    DType dtype = any_dtype(g, kinds);
    while ((dtype_bytes(dtype) == bytes) != (primitive == &prim_bitcast))
        dtype = any_dtype(g, kinds);
    Dims shape = x->type.shape;
    int ratio = dtype_bytes(dtype) / bytes;
    if (ratio > 1 && (shape.rank == 0 || shape.at[shape.rank - 1] != ratio))
        x = value_of_type(g,
                          (Type){x->type.dtype, dims_join(dims_slice(shape, 1, 4), DIMS(ratio))});
    x = settled(g, x);
    return settled(g, build(g->b, primitive, &(Attributes){.dtype = dtype}, VALUES(x)));
}

// One that holds, though the compiler cannot know it.
Value *make_check(Generator *g, const Primitive *primitive) {
    (void)primitive;
    Value *x = any_value(g, KIND_ANY, 0);
    Value *index = indices_for(g, (Type){DTYPE_I32, x->type.shape}, 7, true);
    Value *ok = build_binary(g->b, &prim_less, index, build_integer(g->b, DTYPE_I32, 7));
    return with_bound(g, build_check(g->b, ok, x, "a true check failed at {}"), bound_of(g, x));
}

Value *make_complex_number(Generator *g, const Primitive *primitive) {
    Value *re = any_value(g, KIND_FLOAT, 0);
    re = build_convert(g->b, re, dtype_widened(re->type.dtype));
    Value *im = value_of_type(g, re->type);
    return with_bound(g, build(g->b, primitive, NULL, VALUES(re, im)),
                      MAX(bound_of(g, re), bound_of(g, im)));
}
