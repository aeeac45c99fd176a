// Cholesky's factor, a panel at a time, each from all those to its left.
#include "common/ir/marks.h"
#include "master/ops/linear/panels.h"

#include <math.h>

enum {
    LARGEST_WHOLE = 512, // an order that one thread takes by the routine
    GROUPED_PANELS = 4,  // are joined, so that later ones take fewer and deeper products
};

// The state is the factor left of column j, and the remainder from there on.
static void factor_column(Builder *b, Value *j, Value **state) {
    Value *x = state[0], *column = build_line(b, x, 2, j);
    Value *pivot = build_real_if_complex(b, build_line(b, column, 1, j));
    Value *root =
        build_select(b, build_above(b, pivot, 0), build_root(b, pivot), build_like(b, pivot, NAN));
    root = build_convert(b, root, dtype_of(x));
    column = build_select(b, build_equal(b, build_places(b, column, 1), j), root,
                          build_divide(b, column, root));
    Value *rest = build_subtract(b, x, build_multiply(b, column, build_adjoint(b, column)));
    Value *place = build_places(b, x, 2);
    state[0] = build_select(b, build_less(b, j, place), rest,
                            build_select(b, build_equal(b, place, j), column, x));
}

static Value *factor_square(Builder *b, Value *x, bool has_routines) {
    if (has_routines)
        return build_unary(b, &prim_cholesky, x);
    build_repetition(b, extent_of(x, 1), factor_column, (Values){&x, 1}, 1);
    return build_lower_triangle(b, x);
}

// X such that X top* = rest.
static Value *solve_below(Builder *b, Value *top, Value *rest, bool has_routines) {
    if (has_routines)
        return build(b, &prim_lower_solve, &(Attributes){.transpose_b = true}, VALUES(top, rest));
    Value *inverse = build_conjugate(b, build_substitution(b, top, build_identity_like(b, top)));
    return build_dot(b, rest, inverse, false, true);
}

// Some of the factor's columns, in its last rows.
static Value *last_rows(Builder *b, Value *x, int64_t count) {
    return build_rows(b, x, extent_of(x, 1) - count, extent_of(x, 1));
}

// Takes from a panel what the columns to its left account for.
static Value *remainder_of(Builder *b, Value *panel, Values left) {
    for (int i = 0; i < left.count; i++) {
        Value *columns = last_rows(b, left.at[i], extent_of(panel, 1));
        Value *level = build_conjugate(b, build_rows(b, columns, 0, extent_of(panel, 2)));
        panel = build_subtract(b, panel, build_dot(b, columns, level, false, true));
    }
    return panel;
}

static void join_last_panels(Builder *b, Values *left) {
    int64_t rows = extent_of(left->at[left->count - 1], 1);
    Values group = {left->at + left->count - GROUPED_PANELS, GROUPED_PANELS};
    for (int i = 0; i < group.count; i++)
        group.at[i] = last_rows(b, group.at[i], rows);
    group.at[0] = build_concatenate(b, group, 2);
    left->count -= GROUPED_PANELS - 1;
}

// A NaN reaches every later element of the diagonal, and so the last.
static Value *assemble(Builder *b, Value *x, Values tops, Values belows) {
    Value *last = tops.at[tops.count - 1];
    int64_t end = extent_of(last, 1) - 1;
    Value *corner = build_columns(b, last_rows(b, last, 1), end, end + 1);
    Value *is_broken = build_is_nan(b, build_real_if_complex(b, corner));
    Values panels = NO_VALUES;
    for (int i = 0; i < tops.count; i++) {
        Dims above = shape_of(tops.at[i]);
        above.at[1] = extent_of(x, 1) - above.at[1] - extent_of(belows.at[i], 1);
        Value *zeros = build_full(b, (Type){dtype_of(x), above}, 0);
        Value *panel = build_concatenate(b, VALUES(zeros, tops.at[i], belows.at[i]), 1);
        panel = build_band(b, build_override(b, is_broken, NAN, panel), INT64_MIN, -above.at[1]);
        LIST_PUSH(b->program->arena, &panels, panel);
    }
    return build_concatenate(b, panels, 2);
}

static Value *factor_by_panels(Builder *b, Value *x, bool has_routines) {
    Arena *arena = b->program->arena;
    int64_t order = extent_of(x, 1),
            width = has_routines ? routine_width(order) : panel_width(order);
    Values tops = NO_VALUES, belows = NO_VALUES, left = NO_VALUES;
    for (int64_t start = 0; start < order && !b->failed; start += width) {
        int64_t size = MIN(width, order - start), height = order - start;
        Value *panel = build_columns(b, last_rows(b, x, height), start, start + size);
        panel = remainder_of(b, panel, left);
        Value *top = factor_square(b, build_rows(b, panel, 0, size), has_routines);
        Value *below = last_rows(b, panel, height - size);
        below = height > size ? solve_below(b, top, below, has_routines) : below;
        LIST_PUSH(arena, &tops, top);
        LIST_PUSH(arena, &belows, below);
        LIST_PUSH(arena, &left, below);
        if (tops.count % GROUPED_PANELS == 0)
            join_last_panels(b, &left);
    }
    return b->failed || tops.count == 0 ? x : assemble(b, x, tops, belows);
}

Value *expand_cholesky(Builder *b, const Node *node, bool has_routines) {
    Value *x = node->operands.at[0];
    return has_routines && extent_of(x, 1) <= LARGEST_WHOLE ? NULL
                                                            : factor_by_panels(b, x, has_routines);
}

// The symmetric part of L^-T P L^-1, where P is the lower triangle of L^T dL with half its
// diagonal.
static Value *through_cholesky(Builder *b, const Node *mark, int operand G_GNUC_UNUSED, Value *dy) {
    Value *upper = build_adjoint(b, node_result(mark));
    Value *product = build_dot(b, node_result(mark), build_lower_triangle(b, dy), true, false);
    Value *middle = build_add(b, build_band(b, product, INT64_MIN, -1),
                              build_times(b, build_band(b, product, 0, 0), 0.5));
    Value *half = build_upper_solve(b, upper, middle);
    Value *dx = build_upper_solve(b, upper, build_adjoint(b, half));
    return build_times(b, build_add(b, dx, build_adjoint(b, dx)), 0.5);
}

static const Primitive cholesky_mark = MARK(through_cholesky);

Value *build_cholesky(Builder *b, Value *x) {
    Value *factor = is_kind(x, KIND_COMPLEX) ? factor_by_panels(b, x, false)
                                             : build_unary(b, &prim_cholesky, x);
    return build_mark(b, &cholesky_mark, NULL, VALUES(factor, x));
}
