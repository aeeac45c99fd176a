#include "master/ops/linear/panels.h"

#include "common/base/numbers.h"

#include <math.h>

enum {
    USUAL_PANEL = 64,
    ROUTINE_PANEL = 128,
    MOST_PANELS = 32,
};

// The work within a panel is sequential, and in a small matrix it is most of all the work.
int64_t panel_width(int64_t order) {
    int64_t least = order > 2 * (int64_t)USUAL_PANEL ? USUAL_PANEL : USUAL_PANEL / 2;
    return MIN(order, round_up(divide_up(order, MOST_PANELS), least));
}

int64_t routine_width(int64_t order) {
    return round_up(divide_up(order, MOST_PANELS), ROUTINE_PANEL);
}

Value *build_rows(Builder *b, Value *x, int64_t start, int64_t end) {
    return build_slice_axis(b, x, 1, start, end);
}

Value *build_columns(Builder *b, Value *x, int64_t start, int64_t end) {
    return build_slice_axis(b, x, 2, start, end);
}

Value *build_line(Builder *b, Value *x, int axis, Value *index) {
    return build_insert_axis(b, build_gather(b, x, index, axis, 0), axis);
}

Value *build_with_row(Builder *b, Value *x, Value *index, Value *row) {
    return build_select(b, build_equal(b, build_places(b, x, 1), index), row, x);
}

Value *build_places(Builder *b, const Value *x, int axis) {
    return build_iota(b, (Type){DTYPE_I64, shape_of(x)}, axis);
}

Value *build_minus_product(Builder *b, Value *x, Value *y, Value *z) {
    return build_subtract(b, x, build_dot(b, y, z, false, false));
}

Value *build_squared_size(Builder *b, Value *x) {
    return build_real_if_complex(b, build_multiply(b, x, build_conjugate(b, x)));
}

Value *build_scale_of(Builder *b, Value *x, Dims axes) {
    Value *largest = build_reduce_keeping(b, build_magnitude(b, x), axes, COMBINE_MAX);
    uint64_t fraction = ((uint64_t)1 << float_fraction_bits(dtype_of(largest))) - 1;
    Value *bits = build_masked(b, build_float_bits(b, largest), ~fraction);
    Value *power = build_bitcast(b, bits, dtype_of(largest));
    power = build_override(b, build_is(b, power, 0), 1, power);
    return build_select(b, build_is_finite(b, largest), power, build_like(b, power, NAN));
}

Value *build_identity_like(Builder *b, const Value *x) {
    Value *identity = build_identity_matrix(b, dtype_of(x), extent_of(x, 1), extent_of(x, 2));
    return build_broadcast_to(b, identity, shape_of(x));
}

Value *build_adjoint(Builder *b, Value *x) {
    return build_conjugate(b, build_matrix_transpose(b, x));
}

Value *build_real_if_complex(Builder *b, Value *x) {
    return is_kind(x, KIND_COMPLEX) ? build_real_part(b, x) : x;
}
