// Work on a matrix whose rows have a run-time size, up to where that size is gone again.
#include "common/ir/formulas.h"
#include "tests/unit/support/random/generator.h"

enum {
    MOST_COLUMNS = 40
};

static Value *small_integers(Generator *g, DType dtype, Dims shape) {
    return tamed(g, value_of_type(g, (Type){dtype, shape}), 2);
}

// Some checks would fail beyond the size.
static Value *change_rows(Generator *g, Value *x, Value *size, bool may_multiply) {
    Builder *b = g->b;
    if (may_multiply) {
        Dims shape = DIMS(extent_of(x, 1), between(g, 1, MOST_COLUMNS));
        return build_dot(b, x, small_integers(g, dtype_of(x), shape), false, false);
    }
    if (one_in(g, 3)) {
        Value *row = build_sized(b, build_iota(b, (Type){DTYPE_I64, shape_of(x)}, 0), 0, size);
        return build_check(b, build_less(b, row, size), x, "a row beyond the size was checked");
    }
    if (one_in(g, 2))
        return build_subtract(b, x, build_reduce_keeping(b, x, DIMS(1), COMBINE_MAX));
    return build_unary(b, &prim_abs, x);
}

static Value *without_size(Generator *g, Value *x, Value *size, int64_t rows) {
    Builder *b = g->b;
    Type indices = {DTYPE_I32, DIMS(extent_of(x, 0))};
    switch (between(g, 0, 5)) {
    case 0:
        return build_filled_out(b, build_transpose(b, x, DIMS(1, 0)), build_like(b, x, 7));
    case 1:
        return build_reduce(b, x, dims_sequence(0, between(g, 1, 2)), COMBINE_MAX);
    case 2:
        x = tamed(g, x, 2);
        return build_dot(b, x, x, true, false);
    case 3:
        return build_segment_reduce(
            b, tamed(g, x, 2), VALUES(build_sized(b, indices_for(g, indices, 5, false), 0, size)),
            DIMS(5, extent_of(x, 1)), COMBINE_SUM);
    case 4:
        return build_sum(b, tamed(g, x, 2), DIMS(0));
    default:
        return rows == 0 ? NULL : build_gather(b, x, indices_for(g, indices, rows, true), 0, 0);
    }
}

Value *make_sized(Generator *g, const Primitive *primitive) {
    (void)primitive;
    Builder *b = g->b;
    Dims shape = DIMS(any_extent(g), between(g, 1, MOST_COLUMNS));
    if (shape.at[0] == 0 || !fits(g, shape))
        return NULL;
    int64_t rows = between(g, 0, one_in(g, 2) ? shape.at[0] : shape.at[0] / 4);
    Tensor *count = tensor_create(b->program->arena, (Type){DTYPE_I64}, b->error);
    tensor_set(count, 0, (Scalar){.integer = rows});
    Value *size = source_of(g, count);
    Value *whole = build_unary(b, &prim_negate,
                               small_integers(g, one_in(g, 3) ? DTYPE_I32 : DTYPE_F32, shape));
    if (one_in(g, 4)) // others may then read all of it
        LIST_PUSH(b->program->arena, &g->pool, whole);
    Value *x = build_sized(b, whole, 0, size);
    for (int left = between(g, 1, 3), product = between(g, 0, 3); left > 0; left--)
        x = change_rows(g, x, size, left == product);
    Value *other = one_in(g, 3) ? without_size(g, x, size, rows) : NULL;
    if (other && fits(g, shape_of(other)))
        LIST_PUSH(b->program->arena, &g->pool, other);
    return without_size(g, x, size, rows);
}
