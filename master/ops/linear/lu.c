// LU factors. A panel is held transposed, so that its columns are contiguous.
#include "master/ops/linear/panels.h"

// x, with the places j and `pivot`, which is [batch], exchanged along its last axis.
static Value *exchanged(Builder *b, Value *x, Value *j, Value *pivot) {
    Value *place = build_places(b, x, 2);
    Value *is_pivot = build_equal(b, place, build_broadcast(b, pivot, shape_of(x), DIMS(0)));
    Value *at_pivot = build_insert_axis(b, build_gather(b, x, pivot, 2, 1), 2);
    return build_select(b, build_equal(b, place, j), at_pivot,
                        build_select(b, is_pivot, build_line(b, x, 2, j), x));
}

// The state is the transposed panel, the rows' order as [batch, 1, rows], and its sign.
static void eliminate_column(Builder *b, Value *j, Value **state) {
    Value *column = build_gather(b, state[0], j, 1, 0);
    Value *is_done = build_less(b, build_places(b, column, 1), j);
    Value *size = build_override(b, is_done, -1, build_magnitude(b, column));
    Value *pivot = build_maximum(b, build_arg_reduce(b, size, 1, COMBINE_MAX, DTYPE_I64), j);
    Value *x = exchanged(b, state[0], j, pivot);
    state[1] = exchanged(b, state[1], j, pivot);
    state[2] = build_select(b, build_equal(b, pivot, j), state[2], build_negate(b, state[2]));

    column = build_line(b, x, 1, j);
    Value *divisor = build_line(b, column, 2, j);
    column = build_divide(b, column, build_override(b, build_is(b, divisor, 0), 1, divisor));
    Value *rest = build_subtract(b, x, build_multiply(b, column, build_line(b, x, 2, j)));
    Value *across = build_places(b, x, 1);
    Value *below = build_select(b, build_less(b, j, across), rest,
                                build_select(b, build_equal(b, across, j), column, x));
    state[0] = build_select(b, build_less(b, j, build_places(b, x, 2)), below, x);
}

static Lu factor_panel(Builder *b, Value *panel) {
    int64_t batch = extent_of(panel, 0);
    Value *state[] = {build_matrix_transpose(b, panel),
                      build_iota(b, (Type){DTYPE_I64, DIMS(batch, 1, extent_of(panel, 1))}, 2),
                      build_full(b, (Type){dtype_of(panel), DIMS(batch)}, 1)};
    build_repetition(b, extent_of(panel, 2), eliminate_column, (Values){state, 3}, 3);
    return (Lu){build_matrix_transpose(b, state[0]), build_remove_axes(b, state[1], DIMS(1)),
                state[2]};
}

static Value *with_unit_diagonal(Builder *b, Value *x) {
    return build_override(b, build_equal(b, build_places(b, x, 1), build_places(b, x, 2)), 1, x);
}

static Value *reordered(Builder *b, Value *x, Value *order) {
    return build_gather(b, x, order, 1, 1);
}

static Lu factor(Builder *b, Value *x, int64_t width) {
    int64_t size = extent_of(x, 1);
    if (b->failed || size <= width)
        return factor_panel(b, x);
    Lu first = factor_panel(b, build_columns(b, x, 0, width));
    Value *corner = build_rows(b, first.factors, 0, width);
    Value *below = build_rows(b, first.factors, width, size);
    Value *upper_rows = build_rows(b, first.order, 0, width);
    Value *lower_rows = build_rows(b, first.order, width, size);
    x = build_columns(b, x, width, size);
    Value *inverse =
        build_substitution(b, with_unit_diagonal(b, corner), build_identity_like(b, corner));
    Value *beside = build_dot(b, inverse, reordered(b, x, upper_rows), false, false);

    Lu rest = factor(b, build_minus_product(b, reordered(b, x, lower_rows), below, beside), width);
    Value *top = build_concatenate(b, VALUES(corner, beside), 2);
    Value *bottom = build_concatenate(b, VALUES(reordered(b, below, rest.order), rest.factors), 2);
    lower_rows = reordered(b, lower_rows, rest.order);
    Value *order = build_concatenate(b, VALUES(upper_rows, lower_rows), 1);
    Value *sign = build_multiply(b, first.sign, rest.sign);
    return (Lu){build_concatenate(b, VALUES(top, bottom), 1), order, sign};
}

Lu build_lu(Builder *b, Value *x) {
    return factor(b, x, panel_width(extent_of(x, 1)));
}

Value *build_lu_solve(Builder *b, Lu lu, Value *right) {
    Value *lower = with_unit_diagonal(b, lu.factors);
    return build_upper_solve(b, lu.factors,
                             build_lower_solve(b, lower, reordered(b, right, lu.order)));
}
