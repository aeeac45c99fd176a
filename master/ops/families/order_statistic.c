// The largest elements of each row, and the element of a given rank.
#include "common/ir/marks.h"
#include "master/ops/maths.h"
#include "master/ops/ordering.h"

#include <inttypes.h>

enum {
    FRACTION_BITS = 23, // of float32
    SMALLEST_NORMAL_BITS = 1 << FRACTION_BITS,
    MINUS_INFINITY_KEY = -0x7f800001,
};

static Value *lower_top_k(Op *op) {
    Value *x = op_input(op, 0);
    int64_t k = op->inputs.count > 1 ? op_input_int(op, 1) : op_int(op, "k");
    op_require_rank(op, 0, 1, MAX_RANK);
    op_require_kind(op, 0, KIND_REAL);
    if (!op_require(op, k >= 0 && k <= extent_of(x, -1), "k is %" PRId64 ", but a row has %" PRId64,
                    k, extent_of(x, -1)))
        return NULL;
    DType dtype = op_dtype(op, "index_type");
    op_require(op, extent_of(x, -1) - 1 <= scalar_highest(dtype).integer,
               "a row is too long for indices of %s", dtype_name(dtype));
    TopK top = build_largest(op->b, x, k);
    op_output(op, top.values);
    op_output(op, build_convert(op->b, top.indices, dtype));
    return NULL;
}

static Value *through_choice(Builder *b, const Node *mark, int operand, Value *dy) {
    Value *x = mark->operands.at[operand];
    return build_share_among_equals(b, dy, node_result(mark), x, DIMS(rank_of(x) - 1));
}

static const Primitive choice_mark = MARK(through_choice);

static Value *kth_largest(Builder *b, Value *x, int64_t k) {
    return build_mark(b, &choice_mark, NULL, VALUES(build_kth_largest(b, x, k), x));
}

static Value *lower_nth_element(Op *op) {
    Value *x = op_input(op, 0);
    int64_t n = op_input_int(op, 1), width = extent_of(x, -1);
    op_require_rank(op, 0, 1, MAX_RANK);
    op_require_rank(op, 1, 0, 0);
    op_require_kind(op, 0, KIND_REAL);
    if (!op_require(op, n >= 0 && n < width, "n is %" PRId64 ", but a row has %" PRId64, n, width))
        return NULL;
    return kth_largest(op->b, x, op_flag(op, "reverse") ? n + 1 : width - n);
}

static Value *float_rows(Op *op) {
    op_require_rank(op, 0, 2, 2);
    op_require(op, dtype_of(op_input(op, 0)) == DTYPE_F32, "the input must be float32");
    return op_input(op, 0);
}

static int64_t natural_k(Op *op) {
    int64_t k = op_int(op, "k");
    return op_require(op, k >= 0, "k is %" PRId64 ", but cannot be negative", k) ? k : 0;
}

// Beyond the ends of a row lie the ends of the order itself.
static Value *lower_kth_order_statistic(Op *op) {
    Builder *b = op->b;
    Value *x = float_rows(op);
    int64_t k = natural_k(op);
    if (!b->failed && k > 0 && k <= extent_of(x, 1))
        return kth_largest(b, x, k);
    Value *key = build_full(b, (Type){DTYPE_I32, DIMS(extent_of(x, 0))}, k ? INT32_MIN : INT32_MAX);
    return build_from_key(b, key, DTYPE_F32);
}

static uint64_t column_mask(const Value *x) {
    int64_t width = extent_of(x, 1);
    return width <= 1 ? 0 : UINT64_MAX >> __builtin_clzll((uint64_t)width - 1);
}

static Value *lower_make_unique(Op *op) {
    Builder *b = op->b;
    Value *x = float_rows(op);
    op_require(op, extent_of(x, 1) <= 1 << FRACTION_BITS, "a row can have at most 2^%d elements",
               FRACTION_BITS);
    Value *bits = build_float_bits(b, x);
    Value *is_tiny = build_below(b, build_masked(b, bits, INT32_MAX), SMALLEST_NORMAL_BITS);
    bits = build_select(b, is_tiny, build_plus(b, bits, SMALLEST_NORMAL_BITS), bits);
    bits = build_or(b, build_masked(b, bits, ~column_mask(x)), build_iota(b, bits->type, 1));
    return build_with_gradient_of(b, build_bitcast(b, bits, DTYPE_F32), x);
}

// The padding's index is that of a real -inf, or else -1.
static TopK top_unique(Op *op, Value *x) {
    Builder *b = op->b;
    int64_t k = natural_k(op), found = MIN(k, extent_of(x, 1));
    op_require(op, extent_of(x, 1) <= INT32_MAX, "a row is too long for indices of int32");
    Value *is_tiny =
        build_below(b, build_masked(b, build_float_bits(b, x), INT32_MAX), SMALLEST_NORMAL_BITS);
    Value *key = build_override(b, is_tiny, 0, build_bit_key(b, x));
    TopK top = build_top_distinct(b, build_override(b, build_is_nan(b, x), INT32_MIN, key), found);

    Dims none = DIMS(0, 0), missing = DIMS(0, k - found);
    key = build_pad(b, top.values, build_like(b, key, INT32_MIN), none, missing);
    Value *columns = build_pad(b, top.indices, build_int64(b, -1), none, missing);
    Value *of_infinity =
        build_select(b, build_is(b, key, MINUS_INFINITY_KEY), columns, build_int64(b, -1));
    of_infinity = build_reduce_keeping(b, of_infinity, DIMS(1), COMBINE_MAX);
    columns = build_select(b, build_is(b, key, INT32_MIN), of_infinity, columns);
    Value *values = build_from_key(b, build_at_least(b, key, MINUS_INFINITY_KEY), DTYPE_F32);
    return taken_from(b, (TopK){values, columns}, x);
}

static Value *lower_top_k_unique(Op *op) {
    TopK top = top_unique(op, float_rows(op));
    op_output(op, top.values);
    op_output(op, build_convert(op->b, top.indices, DTYPE_I32));
    return NULL;
}

static Value *lower_top_k_with_unique(Op *op) {
    Value *x = lower_make_unique(op);
    Value *values = top_unique(op, x).values;
    op_output(op, values);
    op_output(op, build_masked(op->b, build_float_bits(op->b, values), column_mask(x)));
    return NULL;
}

const OpSpec order_statistic_ops[] = {
    {"KthOrderStatistic", "input", "output", "k", lower_kth_order_statistic},
    {"MakeUnique", "input", "output", "", lower_make_unique},
    {"NthElement", "input n", "values", "reverse=false", lower_nth_element},
    {"TopK", "input", "values indices", "k index_type=int32", lower_top_k},
    {"TopKUnique", "input", "topk topk_indices", "k", lower_top_k_unique},
    {"TopKV2", "input k", "values indices", "index_type=int32", lower_top_k},
    {"TopKWithUnique", "input", "topk topk_indices", "k", lower_top_k_with_unique},
    {NULL},
};
