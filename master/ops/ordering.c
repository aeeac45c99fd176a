#include "master/ops/ordering.h"

#include "common/ir/loops.h"
#include "common/ir/marks.h"
#include "master/ops/maths.h"

#include <math.h>

enum {
    SHORT_LIST = 16,      // a top-k list this short is cheaper than any other way
    SORTED_FRACTION = 64, // a list of more than this part of a row costs more than sorting the row
    SORTED_NARROW_FRACTION = 4, // likewise for float32 and int32
    DIGIT_BITS = 2,
    // Longer rows than these are selected from in passes that threads and workers can divide.
    LONGEST_LONE_ROW = 1 << 19,
    LONGEST_WHOLE_ROW = 1 << 22,
};

static DType key_dtype(DType dtype) {
    return dtype_bytes(dtype) == 8 ? DTYPE_I64 : DTYPE_I32;
}

// Turns sign and magnitude into two's complement, and back.
static Value *flip_negatives(Builder *b, Value *bits) {
    DType dtype = dtype_of(bits);
    Value *sign = build_shift_right(b, bits, 8 * dtype_bytes(dtype) - 1);
    return build_xor(b, bits, build_masked(b, sign, scalar_highest(dtype).bits));
}

static Value *flip_top_bit(Builder *b, Value *x) {
    return build_xor(b, x, build_bits(b, x, UINT64_C(1) << (8 * dtype_bytes(dtype_of(x)) - 1)));
}

static bool fills_its_key(DType dtype) {
    return dtype == DTYPE_U32 || dtype == DTYPE_U64;
}

Value *build_bit_key(Builder *b, Value *x) {
    if (is_kind(x, KIND_FLOAT))
        x = flip_negatives(b, build_float_bits(b, x));
    Value *key = build_convert(b, x, key_dtype(dtype_of(x)));
    return fills_its_key(dtype_of(x)) ? flip_top_bit(b, key) : key;
}

Value *build_from_key(Builder *b, Value *key, DType dtype) {
    if (!dtype_is(dtype, KIND_FLOAT))
        return build_convert(b, fills_its_key(dtype) ? flip_top_bit(b, key) : key, dtype);
    Value *bits = build_convert(b, key, dtype_find(KIND_SIGNED, dtype_bytes(dtype)));
    return build_bitcast(b, flip_negatives(b, bits), dtype);
}

Value *build_value_key(Builder *b, Value *x) {
    Value *key = build_bit_key(b, x);
    if (!is_kind(x, KIND_FLOAT))
        return key;
    Value *highest = build_scalar(b, dtype_of(key), scalar_highest(dtype_of(key)));
    return build_select(b, build_is_nan(b, x), highest,
                        build_override(b, build_is(b, x, 0), 0, key));
}

static Value *as_unsigned(Builder *b, Value *key) {
    return build_convert(b, key, dtype_find(KIND_UNSIGNED, dtype_bytes(dtype_of(key))));
}

Value *build_sort_order(Builder *b, Value *key) {
    return build_unary(b, &prim_sort, as_unsigned(b, flip_top_bit(b, key)));
}

Value *build_along_rows(Builder *b, Value *x, Value *columns) {
    return build_gather(b, x, columns, rank_of(x) - 1, rank_of(x) - 1);
}

TopK taken_from(Builder *b, TopK top, Value *x) {
    if (is_kind(x, KIND_FLOAT)) {
        Value *taken = build_along_rows(b, x, top.indices);
        Value *is_padding = build_below(b, top.indices, 0);
        top.values = build_with_gradient_of(b, top.values, build_override(b, is_padding, 0, taken));
    }
    return top;
}

static bool is_narrow(DType dtype) {
    return dtype == DTYPE_F32 || dtype == DTYPE_I32;
}

TopK build_largest(Builder *b, Value *x, int64_t k) {
    int fraction = is_narrow(dtype_widened(dtype_of(x))) ? SORTED_NARROW_FRACTION : SORTED_FRACTION;
    if (k <= MAX(SHORT_LIST, extent_of(x, -1) / fraction))
        return taken_from(b, build_top_k(b, x, k), x);
    Value *order = build_sort_order(b, build_not(b, build_value_key(b, x)));
    Value *columns = build_slice_axis(b, order, rank_of(x) - 1, 0, k);
    return (TopK){build_along_rows(b, x, columns), columns};
}

// Raises each row's bound by the largest next digit that leaves k keys at or above it.
// The state is the bounds, the keys and k.
static void raise_bound(Builder *b, Value *counter, Value **state) {
    Value *bound = state[0], *key = state[1], *k = state[2];
    int last = rank_of(key) - 1;
    Value *shift = build_from(b, 8 * dtype_bytes(dtype_of(key)) - DIGIT_BITS,
                              build_times(b, build_convert(b, counter, dtype_of(key)), DIGIT_BITS));
    for (int digit = 1; digit < 1 << DIGIT_BITS; digit++) {
        Value *step = build_binary(b, &prim_shift_left, build_like(b, key, digit), shift);
        Value *trial = build_add(b, bound, step);
        Value *reaches = build_less_equal(b, build_insert_axis(b, trial, last), key);
        Value *count = build_sum(b, build_convert(b, reaches, dtype_of(k)), DIMS(last));
        state[0] = build_select(b, build_less(b, count, k), state[0], trial);
    }
}

static Value *select_in_passes(Builder *b, Value *key, int64_t k, int64_t longest_list) {
    int last = rank_of(key) - 1;
    int64_t from_below = extent_of(key, last) + 1 - k;
    if (from_below < k && from_below <= longest_list)
        return build_not(b, select_in_passes(b, build_not(b, key), from_below, longest_list));
    if (k <= longest_list)
        return build_take(b, build_top_k(b, key, k).values, last, k - 1);
    DType dtype = dtype_of(key);
    Value *lowest = build_scalar(b, dtype, scalar_lowest(dtype));
    Value *state[] = {build_broadcast_to(b, lowest, dims_slice(shape_of(key), 0, last)), key,
                      build_integer(b, extent_of(key, last) > INT32_MAX ? DTYPE_I64 : dtype, k)};
    build_repetition(b, 8 * dtype_bytes(dtype) / DIGIT_BITS, raise_bound, (Values){state, 3}, 1);
    return state[0];
}

Value *build_kth_largest(Builder *b, Value *x, int64_t k) {
    DType dtype = dtype_of(x);
    if (is_narrow(dtype))
        return build(b, &prim_kth_largest, &(Attributes){.count = k}, VALUES(x));
    Value *key = build_bit_key(b, x);
    key = is_narrow(dtype_of(key)) ? build_kth_largest(b, key, k)
                                   : select_in_passes(b, key, k, SHORT_LIST);
    return build_from_key(b, key, dtype);
}

Value *expand_kth_largest(Builder *b, const Node *node, bool has_routines) {
    Value *x = node->operands.at[0];
    int64_t width = extent_of(x, -1);
    bool is_lone = dims_product(shape_of(x)) == width;
    if (has_routines && width <= (is_lone ? LONGEST_LONE_ROW : LONGEST_WHOLE_ROW))
        return NULL;
    int64_t longest_list = has_routines ? (int64_t)sqrt((double)width) : SHORT_LIST;
    Value *key = select_in_passes(b, build_bit_key(b, x), node->attributes->count, longest_list);
    return build_from_key(b, key, dtype_of(x));
}

// The state is an order of the rows, and their keys.
static void sort_by_column(Builder *b, Value *column, Value **state) {
    Value *key = build_gather(b, build_gather(b, state[1], column, 1, 0), state[0], 0, 0);
    state[0] = build_gather(b, state[0], build_sort_order(b, key), 0, 0);
}

Value *build_first_equal_row(Builder *b, Value *x) {
    Dims rows = DIMS(extent_of(x, 0));
    Value *place = build_iota(b, (Type){DTYPE_I64, rows}, 0);
    Value *state[] = {place, build_value_key(b, x)};
    if (extent_of(x, 1) == 1) {
        Value *first =
            build_unary(b, &prim_first_equal, as_unsigned(b, build_reshape(b, state[1], rows)));
        x = build_reshape(b, x, rows);
        return is_kind(x, KIND_FLOAT) ? build_select(b, build_is_nan(b, x), place, first) : first;
    }
    build_repetition(b, extent_of(x, 1), sort_by_column, (Values){state, 2}, 1);

    // Equal rows now lie together, with the first in front.
    Value *order = state[0], *sorted = build_gather(b, x, order, 0, 0);
    Value *previous = build_gather(b, sorted, build_plus(b, place, -1), 0, 0);
    Value *repeats = build_reduce(b, build_equal(b, sorted, previous), DIMS(1), COMBINE_MIN);
    Value *front = build_scan(b, build_override(b, repeats, 0, place), 0, COMBINE_MAX, false);
    return build_segment_reduce(b, build_gather(b, order, front, 0, 0), VALUES(order), rows,
                                COMBINE_SUM);
}
