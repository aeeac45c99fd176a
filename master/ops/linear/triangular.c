// Triangular systems. A routine takes each diagonal block, or else they are inverted together, and
// products do the rest.
#include "common/base/numbers.h"
#include "common/ir/marks.h"
#include "master/ops/linear/panels.h"

enum {
    LARGEST_WHOLE = 384 // an order that the routine takes, for any number of columns
};

// The state is the solution above row j and the remainder from there on, and the triangle.
static void substitute_row(Builder *b, Value *j, Value **state) {
    Value *x = state[0], *column = build_line(b, state[1], 2, j);
    Value *solved = build_divide(b, build_line(b, x, 1, j), build_line(b, column, 1, j));
    Value *rest = build_subtract(b, x, build_multiply(b, column, solved));
    Value *row = build_places(b, x, 1);
    state[0] = build_select(b, build_less(b, j, row), rest,
                            build_select(b, build_equal(b, row, j), solved, x));
}

Value *build_substitution(Builder *b, Value *lower, Value *right) {
    Value *state[] = {right, lower};
    build_repetition(b, extent_of(lower, 1), substitute_row, (Values){state, 2}, 1);
    return state[0];
}

// [batch, blocks, width, width]. The last block runs over the edge, where it repeats the last row
// and column. A lower triangle's inverse does not depend on what follows it.
static Value *inverse_blocks(Builder *b, Value *lower, int64_t width) {
    int64_t batch = extent_of(lower, 0), count = divide_up(extent_of(lower, 1), width);
    Type type = {DTYPE_I64, DIMS(count, width, width)};
    Value *start = build_times(b, build_iota(b, type, 0), (double)width);
    Value *row = build_add(b, start, build_iota(b, type, 1));
    Value *blocks =
        build_gather_at(b, lower, VALUES(row, build_add(b, start, build_iota(b, type, 2))), 1, 0);
    blocks = build_reshape(b, blocks, DIMS(batch * count, width, width));
    Value *inverses = build_substitution(b, blocks, build_identity_like(b, blocks));
    return build_reshape(b, inverses, DIMS(batch, count, width, width));
}

static Value *solve_by_blocks(Builder *b, Value *lower, Value *right, bool has_routines) {
    int64_t order = extent_of(lower, 1);
    int64_t width = has_routines ? routine_width(order) : panel_width(order);
    if (b->failed || (order == width && extent_of(right, 2) <= 2 * width))
        return build_substitution(b, lower, right);
    Value *inverses = has_routines ? NULL : inverse_blocks(b, lower, width);
    Values solved = NO_VALUES;
    for (int64_t start = 0; start < order && !b->failed; start += width) {
        int64_t size = MIN(width, order - start), end = start + size;
        Value *columns = build_columns(b, lower, start, end), *part = build_rows(b, right, 0, size);
        if (has_routines) {
            part =
                build(b, &prim_lower_solve, NULL, VALUES(build_rows(b, columns, start, end), part));
        } else {
            Value *inverse = build_take(b, inverses, 1, start / width);
            inverse = build_columns(b, build_rows(b, inverse, 0, size), 0, size);
            part = build_dot(b, inverse, part, false, false);
        }
        LIST_PUSH(b->program->arena, &solved, part);
        right = build_minus_product(b, build_rows(b, right, size, order - start),
                                    build_rows(b, columns, end, order), part);
    }
    return build_concatenate(b, solved, 1);
}

Value *expand_lower_solve(Builder *b, const Node *node, bool has_routines) {
    Value *lower = node->operands.at[0], *right = node->operands.at[1];
    if (has_routines && extent_of(lower, 1) <= LARGEST_WHOLE)
        return NULL;
    if (!node->attributes->transpose_b)
        return solve_by_blocks(b, lower, right, has_routines);
    return build_matrix_transpose(
        b, solve_by_blocks(b, lower, build_matrix_transpose(b, right), has_routines));
}

// The operands are the solution, the triangle and the right side.
static Value *through_lower_solve(Builder *b, const Node *mark, int operand, Value *dy) {
    Value *of_right = build_upper_solve(b, build_adjoint(b, mark->operands.at[1]), dy);
    if (operand == 2)
        return of_right;
    Value *product = build_dot(b, of_right, node_result(mark), false, true);
    return build_lower_triangle(b, build_negate(b, product));
}

static const Primitive lower_solve_mark = MARK(through_lower_solve);

Value *build_lower_solve(Builder *b, Value *lower, Value *right) {
    Value *x = is_kind(lower, KIND_COMPLEX)
                   ? solve_by_blocks(b, lower, right, false)
                   : build(b, &prim_lower_solve, NULL, VALUES(lower, right));
    return build_mark(b, &lower_solve_mark, NULL, VALUES(x, lower, right));
}

Value *build_upper_solve(Builder *b, Value *upper, Value *right) {
    Value *lower = build_reverse(b, upper, DIMS(1, 2));
    return build_reverse(b, build_lower_solve(b, lower, build_reverse(b, right, DIMS(1))), DIMS(1));
}
