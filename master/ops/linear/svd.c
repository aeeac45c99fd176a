// Singular values by Jacobi's method: pairs of columns are rotated until all are orthogonal. It is
// not blocked, so each of its ten or so sweeps takes cubic time at the speed of memory.
#include "common/ir/functions.h"
#include "master/ops/linear/panels.h"
#include "master/ops/ordering.h"

#include <math.h>

enum {
    MOST_SWEEPS = 40
};

static Value *inner_products(Builder *b, Value *x, Value *y) {
    return build_reduce_keeping(b, build_multiply(b, build_conjugate(b, x), y), DIMS(2),
                                COMBINE_SUM);
}

static Value *squared_lengths(Builder *b, Value *x) {
    return build_real_if_complex(b, inner_products(b, x, x));
}

// As at a tournament: row 0 stays, and the others move round, so that every two meet once.
static Value *next_seating(Builder *b, Value *x) {
    int64_t count = extent_of(x, 1);
    double half = 0.5 * (double)count;
    Value *seat = build_iota(b, (Type){DTYPE_I64, DIMS(count)}, 0);
    Value *from = build_select(b, build_below(b, seat, half), build_plus(b, seat, -1),
                               build_plus(b, seat, 1));
    from = build_override(b, build_is(b, seat, 2 * half - 1), half - 1, from);
    from = build_override(b, build_is(b, seat, 1), half, from);
    return build_gather(b, x, build_override(b, build_is(b, seat, 0), 0, from), 1, 0);
}

// Rotates each row of the upper half against one of the lower. The state is the rows, each a column
// of the matrix and then that of V, and whether any has been rotated.
static void rotate_pairs(Builder *b, Value *round G_GNUC_UNUSED, Value **state) {
    int64_t half = extent_of(state[0], 1) / 2, length = extent_of(state[0], 2) / 2;
    DType dtype = dtype_of(state[0]);
    Value *upper = build_rows(b, state[0], 0, half),
          *lower = build_rows(b, state[0], half, 2 * half);
    Value *p = build_columns(b, upper, 0, length), *q = build_columns(b, lower, 0, length);
    Value *pp = squared_lengths(b, p), *qq = squared_lengths(b, q), *pq = inner_products(b, p, q);
    Value *overlap = build_magnitude(b, pq);
    double noise = ldexp(sqrt((double)length), -float_fraction_bits(dtype_of(pp)));
    Value *bound = build_times(b, build_multiply(b, build_root(b, pp), build_root(b, qq)), noise);

    Value *zeta = build_divide(b, build_subtract(b, qq, pp), build_times(b, overlap, 2));
    Value *cotangent = build_add(b, build_magnitude(b, zeta),
                                 build_root(b, build_plus(b, build_square(b, zeta), 1)));
    Value *tangent = build_copy_sign(b, build_reciprocal(b, cotangent), zeta);
    tangent = build_select(b, build_less(b, bound, overlap), tangent, build_like(b, tangent, 0));
    Value *cosine = build_reciprocal(b, build_root(b, build_plus(b, build_square(b, tangent), 1)));
    Value *sine = build_convert(b, build_multiply(b, cosine, tangent), dtype);
    sine = build_multiply(b, sine, build_sign(b, pq));
    cosine = build_convert(b, cosine, dtype);

    Value *first = build_multiply(b, cosine, upper), *second = build_multiply(b, cosine, lower);
    first = build_subtract(b, first, build_multiply(b, build_conjugate(b, sine), lower));
    second = build_add(b, second, build_multiply(b, sine, upper));
    state[0] = next_seating(b, build_concatenate(b, VALUES(first, second), 1));
    state[1] = build_or(b, state[1], build_not(b, build_is(b, tangent, 0)));
}

// The state is the rows, which end where they began, and the number of sweeps so far.
static Value *sweep(Builder *b, Value **state) {
    Dims pairs = DIMS(extent_of(state[0], 0), extent_of(state[0], 1) / 2, 1);
    Value *inner[] = {state[0], build_full(b, (Type){DTYPE_BOOL, pairs}, false)};
    build_repetition(b, extent_of(state[0], 1) - 1, rotate_pairs, (Values){inner, 2}, 2);
    state[0] = inner[0];
    state[1] = build_plus(b, state[1], 1);
    return build_and(b, inner[1], build_below(b, state[1], MOST_SWEEPS));
}

// The columns of x V have the singular values as their lengths. Their directions are taken by QR,
// which also finds some for those of length zero.
static Svd square_svd(Builder *b, Value *x) {
    int64_t order = extent_of(x, 1);
    Value *rows =
        build_concatenate(b, VALUES(build_matrix_transpose(b, x), build_identity_like(b, x)), 2);
    Value *state[] = {build_pad(b, rows, build_like(b, x, 0), DIMS(0, 0, 0), DIMS(0, order % 2, 0)),
                      build_int64(b, 0)};
    build_iteration(b, sweep, (Values){state, 2}, 2);
    rows = build_rows(b, state[0], 0, order);
    Value *squares =
        build_remove_axes(b, squared_lengths(b, build_columns(b, rows, 0, order)), DIMS(2));
    TopK sorted = build_largest(b, squares, order);
    Value *columns = build_matrix_transpose(b, build_gather(b, rows, sorted.indices, 1, 1));
    Qr qr = build_qr(b, build_rows(b, columns, 0, order), order);
    Value *phases = build_sign(b, build_diagonal(b, qr.r));
    phases = build_insert_axis(b, build_override(b, build_is(b, phases, 0), 1, phases), 1);
    Value *values = build_root(b, sorted.values), *u = build_multiply(b, qr.q, phases);
    return (Svd){values, u, build_rows(b, columns, order, 2 * order)};
}

Svd build_svd(Builder *b, Value *x, bool full) {
    int64_t rows = extent_of(x, 1), columns = extent_of(x, 2);
    if (rows < columns) {
        Svd flipped = build_svd(b, build_adjoint(b, x), full);
        return (Svd){flipped.values, flipped.v, flipped.u};
    }
    // Scaled, so that no square overflows.
    Value *scale = build_reduce_keeping(b, build_magnitude(b, x), DIMS(1, 2), COMBINE_MAX);
    scale = build_override(b, build_is(b, scale, 0), 1, scale);
    Qr qr = build_qr(b, build_divide(b, x, build_convert(b, scale, dtype_of(x))),
                     full ? rows : columns);
    Value *square = build_rows(b, qr.r, 0, columns);
    if (b->failed || dims_product(shape_of(square)) == 0)
        return (Svd){build_magnitude(b, build_diagonal(b, square)), qr.q, square};
    Svd svd = square_svd(b, square);
    svd.values = build_multiply(b, svd.values, build_remove_axes(b, scale, DIMS(2)));
    Value *spanning = build_dot(b, build_columns(b, qr.q, 0, columns), svd.u, false, false);
    svd.u = build_concatenate(
        b, VALUES(spanning, build_columns(b, qr.q, columns, extent_of(qr.q, 2))), 2);
    return svd;
}
