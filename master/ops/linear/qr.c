// QR factors. A panel is held transposed, so that its columns are contiguous.
#include "master/ops/linear/panels.h"

// The product of a panel's reflections: I - V T V*.
typedef struct {
    Value *v;
    Value *t;
} Reflector;

// Reflects column j onto the diagonal by I - tau v v*, and keeps v below it; v[j] is 1. The state
// is the transposed panel, and the taus as [batch, columns, 1].
static void reflect_column(Builder *b, Value *j, Value **state) {
    Value *x = state[0], *column = build_line(b, x, 1, j), *place = build_places(b, column, 2);
    Value *is_head = build_equal(b, place, j), *is_tail = build_less(b, j, place);
    Value *head = build_line(b, column, 2, j), *zero = build_like(b, x, 0);
    Value *squares =
        build_real_if_complex(b, build_multiply(b, column, build_conjugate(b, column)));
    Value *tail = build_override(b, build_not(b, is_tail), 0, squares);
    tail = build_reduce_keeping(b, tail, DIMS(2), COMBINE_SUM);
    Value *norm = build_root(b, build_add(b, tail, build_line(b, squares, 2, j)));
    Value *image = build_select(b, build_below(b, build_real_if_complex(b, head), 0), norm,
                                build_negate(b, norm));
    image = build_convert(b, image, dtype_of(x));
    Value *is_real = build_equal(b, head, build_conjugate(b, head));
    Value *stays = build_and(b, build_is(b, tail, 0), is_real);
    Value *gap = build_subtract(b, head, image);
    Value *tau = build_select(b, stays, zero, build_negate(b, build_divide(b, gap, image)));
    Value *v = build_divide(b, column, build_override(b, stays, 1, gap));
    Value *stored = build_select(b, is_head, build_select(b, stays, head, image), column);
    stored = build_select(b, is_tail, v, stored);
    v = build_select(b, is_tail, v, build_convert(b, is_head, dtype_of(x)));

    Value *overlap =
        build_reduce_keeping(b, build_multiply(b, x, build_conjugate(b, v)), DIMS(2), COMBINE_SUM);
    Value *change = build_multiply(b, build_multiply(b, build_conjugate(b, tau), overlap), v);
    Value *across = build_places(b, x, 1);
    state[0] = build_select(b, build_less(b, j, across), build_subtract(b, x, change),
                            build_select(b, build_equal(b, across, j), stored, x));
    state[1] = build_select(b, build_equal(b, build_places(b, state[1], 1), j), tau, state[1]);
}

// Replaces the panel by its part of R. With D the diagonal of taus, and S the part of V* V above
// its diagonal, T solves (I + D S) T = D.
static Reflector factor_panel(Builder *b, Value **panel) {
    Value *x = *panel;
    int64_t width = extent_of(x, 2);
    Value *state[] = {build_matrix_transpose(b, x),
                      build_full(b, (Type){dtype_of(x), DIMS(extent_of(x, 0), width, 1)}, 0)};
    build_repetition(b, width, reflect_column, (Values){state, 2}, 2);
    x = build_matrix_transpose(b, state[0]);
    *panel = build_upper_triangle(b, build_rows(b, x, 0, width));
    Value *v = build_add(b, build_band(b, x, INT64_MIN, -1), build_identity_like(b, x));
    Value *s = build_band(b, build_dot(b, build_conjugate(b, v), v, true, false), 1, INT64_MAX);
    Value *identity = build_identity_like(b, s);
    Value *system = build_add(b, identity, build_multiply(b, state[1], s));
    return (Reflector){v, build_upper_solve(b, system, build_multiply(b, state[1], identity))};
}

static Value *reflected(Builder *b, Reflector h, bool adjoint, Value *x) {
    Value *overlap = build_dot(b, build_conjugate(b, h.v), x, true, false);
    Value *t = adjoint ? build_conjugate(b, h.t) : h.t;
    return build_minus_product(b, x, h.v, build_dot(b, t, overlap, adjoint, false));
}

static Qr factor(Builder *b, Value *x, int64_t q_columns, int64_t width) {
    int64_t rows = extent_of(x, 1), columns = extent_of(x, 2),
            size = MIN(width, MIN(rows, columns));
    Type q_type = {dtype_of(x), DIMS(extent_of(x, 0), rows, q_columns)};
    Value *identity = build_identity_like(b, build_full(b, q_type, 0)), *zero = build_like(b, x, 0);
    if (b->failed || size == 0)
        return (Qr){identity,
                    build_broadcast_to(b, zero, DIMS(extent_of(x, 0), q_columns, columns))};
    Value *corner = build_columns(b, x, 0, size);
    Reflector h = factor_panel(b, &corner);
    x = reflected(b, h, true, build_columns(b, x, size, columns));
    Qr rest = factor(b, build_rows(b, x, size, rows), q_columns - size, width);

    Dims none = DIMS(0, 0, 0);
    Value *top = build_concatenate(b, VALUES(corner, build_rows(b, x, 0, size)), 2);
    Value *bottom = build_pad(b, rest.r, zero, DIMS(0, 0, size), none);
    Value *right = build_pad(b, rest.q, zero, DIMS(0, size, 0), none);
    Value *q = build_concatenate(b, VALUES(build_columns(b, identity, 0, size), right), 2);
    q = reflected(b, h, false, q);
    return (Qr){q, build_concatenate(b, VALUES(top, bottom), 1)};
}

Qr build_qr(Builder *b, Value *x, int64_t columns) {
    return factor(b, x, columns, panel_width(MIN(extent_of(x, 1), extent_of(x, 2))));
}
