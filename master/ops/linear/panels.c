#include "master/ops/linear/panels.h"

#include "common/base/numbers.h"

enum {
    NARROWEST_PANEL = 64,
    MOST_PANELS = 32,
};

int64_t panel_width(int64_t order) {
    return MIN(order, round_up(divide_up(order, MOST_PANELS), NARROWEST_PANEL));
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

Value *build_places(Builder *b, const Value *x, int axis) {
    return build_iota(b, (Type){DTYPE_I64, shape_of(x)}, axis);
}

Value *build_minus_product(Builder *b, Value *x, Value *y, Value *z) {
    return build_subtract(b, x, build_dot(b, y, z, false, false));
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
