#include "master/ops/philox.h"

#include "master/ops/ordering.h"

#include <math.h>

// Each word is the low half of a uint64, where a product has room. The high halves mean nothing,
// and are cleared only where they would matter.
typedef struct {
    Value *words[4];
} Block;

static Value *low_half(Builder *b, Value *x) {
    return build_masked(b, x, UINT32_MAX);
}

static Value *high_half(Builder *b, Value *x) {
    return build_shift_right(b, x, 32);
}

static Value *join_halves(Builder *b, Value *low, Value *high) {
    return build_or(b, low_half(b, low), build_shift_left(b, high, 32));
}

static Block first_block(Builder *b, Stream stream) {
    Value *keys[] = {stream.key, high_half(b, stream.key)};
    Block x = {{stream.counter_low, high_half(b, stream.counter_low), stream.counter_high,
                high_half(b, stream.counter_high)}};
    for (int round = 0; round < 10; round++) {
        Value *first = build_times(b, low_half(b, x.words[0]), 0xD2511F53);
        Value *second = build_times(b, low_half(b, x.words[2]), 0xCD9E8D57);
        Value *first_key = build_plus(b, keys[0], 1.0 * round * 0x9E3779B9);
        Value *second_key = build_plus(b, keys[1], 1.0 * round * 0xBB67AE85);
        x = (Block){
            {build_xor(b, build_xor(b, high_half(b, second), x.words[1]), first_key), second,
             build_xor(b, build_xor(b, high_half(b, first), x.words[3]), second_key), first}};
    }
    return x;
}

Stream stream_from_seeds(Builder *b, Value *first, Value *second) {
    Block mixed = first_block(b, (Stream){build_bits(b, first, 0x02461e293ec8f720), first, second});
    return (Stream){join_halves(b, mixed.words[0], mixed.words[1]), build_bits(b, first, 0),
                    join_halves(b, mixed.words[2], mixed.words[3])};
}

Stream stream_skip(Builder *b, Stream stream, Value *blocks) {
    Value *low = build_add(b, stream.counter_low, blocks);
    Value *carry = build_convert(b, build_less(b, low, blocks), DTYPE_U64);
    return (Stream){stream.key, low, build_add(b, stream.counter_high, carry)};
}

// Made from an iota for each axis, and not by a reshape, so that any axis can be split.
static Value *row_major_index(Builder *b, Dims shape) {
    Type type = {DTYPE_U64, shape};
    Value *index = build_full(b, type, 0);
    for (int axis = 0; axis < shape.rank; axis++)
        index =
            build_add(b, build_times(b, index, (double)shape.at[axis]), build_iota(b, type, axis));
    return index;
}

// A block holds four draws of one word, or two of two words.
static int log2_draws_in_block(DType dtype) {
    return dtype_bytes(dtype) == 8 ? 1 : 2;
}

static Value *has_bit(Builder *b, Value *index, int bit) {
    return build_above(b, build_masked(b, index, bit), 0);
}

// The words of draw number `index`: one, given twice, or two.
static void pick_words(Builder *b, Block block, Value *index, DType dtype, Value *words[2]) {
    bool wide = dtype_bytes(dtype) == 8;
    Value *later = has_bit(b, index, wide ? 1 : 2);
    for (int i = 0; i < 2; i++)
        words[i] = build_select(b, later, block.words[2 + i], block.words[i]);
    if (!wide)
        words[0] = words[1] = build_select(b, has_bit(b, index, 1), words[1], words[0]);
}

static Block block_of(Builder *b, Stream stream, Value *index, DType dtype) {
    Value *number = build_shift_right(b, index, log2_draws_in_block(dtype));
    return first_block(b, stream_skip(b, stream, number));
}

// The low bits become the fraction of a float in [1, 2). For float64, the first word is the upper.
static Value *uniform_of(Builder *b, Value *const words[2], DType dtype) {
    Value *bits = dtype == DTYPE_F64 ? join_halves(b, words[1], words[0]) : words[0];
    bits = build_convert(b, bits, dtype_find(KIND_SIGNED, dtype_bytes(dtype)));
    bits = build_masked(b, bits, (UINT64_C(1) << float_fraction_bits(dtype)) - 1);
    bits = build_or(b, bits, build_float_bits(b, build_real(b, dtype, 1)));
    return build_plus(b, build_bitcast(b, bits, dtype), -1);
}

Value *draw_bits(Builder *b, Stream stream, Type type) {
    Value *index = row_major_index(b, type.shape), *words[2];
    pick_words(b, block_of(b, stream, index, type.dtype), index, type.dtype, words);
    bool wide = dtype_bytes(type.dtype) == 8;
    return build_convert(b, wide ? join_halves(b, words[0], words[1]) : words[0], type.dtype);
}

Value *draw_uniform(Builder *b, Stream stream, Type type) {
    Value *index = row_major_index(b, type.shape), *words[2];
    pick_words(b, block_of(b, stream, index, type.dtype), index, type.dtype, words);
    return uniform_of(b, words, type.dtype);
}

// Box and Muller's method: an even draw and the next give the two normal numbers in their places.
static Value *normal_of(Builder *b, Block block, Value *index, DType dtype) {
    Value *words[2];
    pick_words(b, block, build_masked(b, index, 2), dtype, words);
    Value *logarithm =
        build_unary(b, &prim_log, build_at_least(b, uniform_of(b, words, dtype), 1e-7));
    Value *radius = build_root(b, build_times(b, logarithm, -2));
    pick_words(b, block, build_or(b, index, build_bits(b, index, 1)), dtype, words);
    Value *turns = build_convert(b, uniform_of(b, words, dtype), DTYPE_F64);
    Value *angle = build_convert(b, build_times(b, turns, 2 * M_PI), dtype);
    Value *wave = build_select(b, has_bit(b, index, 1), build_unary(b, &prim_cos, angle),
                               build_unary(b, &prim_sin, angle));
    return build_multiply(b, wave, radius);
}

Value *draw_normal(Builder *b, Stream stream, Type type) {
    DType wide = dtype_widened(type.dtype);
    Value *index = row_major_index(b, type.shape);
    return build_convert(b, normal_of(b, block_of(b, stream, index, wide), index, wide),
                         type.dtype);
}

enum {
    RESULT,
    TO_PASS, // how many accepted numbers belong to earlier elements; negative once it has its own
    BLOCKS_USED,
    KEY,
    COUNTER_LOW,
    COUNTER_HIGH,
};

// The elements that would share a block share a stretch of the stream instead, with 256 words for
// each of them, and take its acceptable numbers in order.
static Value *truncation_pass(Builder *b, Value **state) {
    DType dtype = dtype_of(state[RESULT]);
    int log2_draws = log2_draws_in_block(dtype);
    Value *group = build_shift_right(b, row_major_index(b, shape_of(state[RESULT])), log2_draws);
    Value *number = build_add(b, build_shift_left(b, group, log2_draws + 6), state[BLOCKS_USED]);
    Stream stream = {state[KEY], state[COUNTER_LOW], state[COUNTER_HIGH]};
    Block block = first_block(b, stream_skip(b, stream, number));
    for (int draw = 0; draw < 1 << log2_draws; draw++) {
        Value *x = normal_of(b, block, build_bits(b, number, draw), dtype);
        Value *accepted = build_below(b, build_magnitude(b, x), 2);
        state[RESULT] = build_select(b, build_is(b, state[TO_PASS], 0), x, state[RESULT]);
        state[TO_PASS] = build_subtract(b, state[TO_PASS], build_convert(b, accepted, DTYPE_I8));
    }
    state[BLOCKS_USED] = build_plus(b, state[BLOCKS_USED], 1);
    state[TO_PASS] = build_at_least(b, state[TO_PASS], -1);
    return build_above(b, state[TO_PASS], -1);
}

Value *draw_truncated_normal(Builder *b, Stream stream, Type type) {
    DType wide = dtype_widened(type.dtype);
    Value *index = row_major_index(b, type.shape);
    Value *place = build_masked(b, index, (1 << log2_draws_in_block(wide)) - 1);
    Values state =
        VALUES(build_full(b, (Type){wide, type.shape}, 0), build_convert(b, place, DTYPE_I8),
               build_bits(b, index, 0), stream.key, stream.counter_low, stream.counter_high);
    build_iteration(b, truncation_pass, state, KEY);
    return build_convert(b, state.at[RESULT], type.dtype);
}

// Halves every path to a root, in a forest given by each node's parent.
static Value *ancestor_pass(Builder *b, Value **state) {
    Value *parent = state[0];
    state[0] = build_gather(b, parent, parent, 0, 0);
    return build_not_equal(b, state[0], parent);
}

// Step i of the shuffle swaps places i and target[i] >= i, which settles place i. All the steps are
// followed at once: a place holds what the latest step that aimed at it brought from its own.
Value *draw_permutation(Builder *b, Stream stream, int64_t count) {
    Type type = {DTYPE_I64, DIMS(count)};
    Value *step = build_iota(b, type, 0), *size = build_int64(b, count);
    Value *word = build_convert(b, draw_bits(b, stream, (Type){DTYPE_U32, type.shape}), DTYPE_I64);
    Value *offset = build_binary(b, &prim_remainder, word, build_subtract(b, size, step));
    Value *target = build_add(b, step, offset);

    Value *movers = build_override(b, build_is(b, offset, 0), -1, step);
    Value *latest = build_segment_reduce(b, movers, VALUES(target), type.shape, COMBINE_MAX);
    Value *brought = build_select(b, build_below(b, latest, 0), step, latest);
    build_iteration(b, ancestor_pass, (Values){&brought, 1}, 1);

    // In descending order of (target, step), each step is followed by the one that aimed at its
    // target before it, if there is one.
    TopK order = build_largest(b, build_add(b, build_multiply(b, target, size), step), count);
    Value *before = build_gather(b, order.indices, build_plus(b, step, 1), 0, 0);
    Value *place = build_gather(b, target, order.indices, 0, 0);
    Value *taken = build_and(b, build_less(b, before, order.indices),
                             build_equal(b, build_gather(b, target, before, 0, 0), place));
    Value *source = build_select(b, taken, build_gather(b, brought, before, 0, 0), place);
    return build_segment_reduce(b, source, VALUES(order.indices), type.shape, COMBINE_MAX);
}
