#include "common/ir/matrices.h"

// Fails, and gives [0, 0], if x holds no matrices.
static Dims matrix_shape(Builder *b, const Value *x) {
    Dims shape = x->type.shape;
    if (shape.rank >= 2)
        return dims_slice(shape, shape.rank - 2, shape.rank);
    build_failure(b, ERROR_INVALID, "%s is not a matrix or a batch of them",
                  type_text(x->type).text);
    return DIMS(0, 0);
}

Value *build_diagonal_numbers(Builder *b, int64_t rows, int64_t columns) {
    Type type = {DTYPE_I64, DIMS(rows, columns)};
    Value *row = build_iota(b, type, 0);
    return build_subtract(b, build_iota(b, type, 1), row);
}

// Each mask spans the batch, so that it is computed where it is read and never stored.
static Value *band_mask(Builder *b, Dims shape, int64_t lowest, int64_t highest) {
    Type type = {DTYPE_I64, shape};
    Value *row = build_iota(b, type, shape.rank - 2);
    Value *number = build_subtract(b, build_iota(b, type, shape.rank - 1), row);
    Value *high = build_binary(b, &prim_less_equal, build_integer(b, DTYPE_I64, lowest), number);
    Value *low = build_binary(b, &prim_less_equal, number, build_integer(b, DTYPE_I64, highest));
    return build_binary(b, &prim_bit_and, high, low);
}

Value *build_identity_matrix(Builder *b, DType dtype, int64_t rows, int64_t columns) {
    return build_convert(b, band_mask(b, DIMS(rows, columns), 0, 0), dtype);
}

Value *build_diagonal(Builder *b, Value *x) {
    Dims shape = matrix_shape(b, x);
    Value *index = build_iota(b, (Type){DTYPE_I64, DIMS(MIN(shape.at[0], shape.at[1]))}, 0);
    return build_gather_at(b, x, VALUES(index, index), x->type.shape.rank - 2, 0);
}

Value *build_band(Builder *b, Value *x, int64_t lowest, int64_t highest) {
    matrix_shape(b, x);
    Value *inside = band_mask(b, x->type.shape, lowest, highest);
    return build_select(b, inside, x, build_real(b, x->type.dtype, 0));
}

Value *build_lower_triangle(Builder *b, Value *x) {
    return build_band(b, x, INT64_MIN, 0);
}

Value *build_upper_triangle(Builder *b, Value *x) {
    return build_band(b, x, 0, INT64_MAX);
}

Value *build_matrix_transpose(Builder *b, Value *x) {
    matrix_shape(b, x);
    int last = x->type.shape.rank - 1;
    if (b->failed)
        return x;
    return build_transpose(b, x, dims_join(dims_sequence(0, last - 1), DIMS(last, last - 1)));
}
