// Proves checks true from the bounds of integers and booleans.
#include "master/optimise/constants.h"
#include "master/optimise/rules/rules.h"

enum {
    MAX_VALUES_EXAMINED = 96, // for one check
    MAX_ELEMENTS_EXAMINED = 4096,
};

typedef __int128 Wide; // holds any sum of two 64-bit integers, signed or not

// Both ends are included.
typedef struct {
    Wide low;
    Wide high;
    Wide gap; // this many numbers just below `high` never occur, as when it stands for "none"
} Bounds;

static Bounds bounds_of(const Value *value, int *fuel);

static Wide widen(DType dtype, Scalar value) {
    return dtype_is(dtype, KIND_SIGNED) ? (Wide)value.integer : (Wide)value.bits;
}

static const Bounds unbounded = {-((Wide)1 << 100), (Wide)1 << 100};

// The most that can occur below `limit`.
static Wide highest_below(Bounds bounds, Wide limit) {
    if (bounds.low >= limit)
        return unbounded.low;
    return bounds.high < limit ? bounds.high : MIN(limit, bounds.high - bounds.gap) - 1;
}

static Bounds join(Bounds a, Bounds b) {
    Wide high = MAX(a.high, b.high);
    Wide next = MAX(highest_below(a, high), highest_below(b, high));
    return (Bounds){MIN(a.low, b.low), high, high - 1 - next};
}

static Bounds of_constant(const Node *node, int *fuel) {
    (void)fuel;
    const Tensor *tensor = node->attributes->tensor;
    if (tensor_count(tensor) > MAX_ELEMENTS_EXAMINED)
        return unbounded;
    Bounds bounds = {unbounded.high, unbounded.low};
    for (int64_t i = 0; i < tensor_count(tensor); i++) {
        Wide element = widen(tensor->type.dtype, tensor_get(tensor, i));
        bounds = join(bounds, (Bounds){element, element});
    }
    return bounds;
}

static Bounds of_iota(const Node *node, int *fuel) {
    (void)fuel;
    return (Bounds){0, result_shape(node).at[node->attributes->axis] - 1};
}

static Bounds of_first_operand(const Node *node, int *fuel) {
    return bounds_of(node->operands.at[0], fuel);
}

static Bounds of_check(const Node *node, int *fuel) {
    return bounds_of(node->operands.at[1], fuel);
}

static Bounds of_select(const Node *node, int *fuel) {
    Bounds chosen = bounds_of(node->operands.at[1], fuel);
    const Node *less = made_by(node->operands.at[0], &prim_less);
    if (less && less->operands.at[0] == node->operands.at[1]) {
        Wide limit = bounds_of(less->operands.at[1], fuel).high;
        chosen = (Bounds){chosen.low, MAX(chosen.low, highest_below(chosen, limit))};
    }
    return join(chosen, bounds_of(node->operands.at[2], fuel));
}

static Bounds of_any_operand(const Node *node, int *fuel) {
    if (node->operands.count > *fuel)
        return unbounded;
    Bounds bounds = bounds_of(node->operands.at[0], fuel);
    for (int i = 1; i < node->operands.count; i++)
        bounds = join(bounds, bounds_of(node->operands.at[i], fuel));
    return bounds;
}

static Bounds of_slice(const Node *node, int *fuel) {
    const Node *top_k = made_by(node->operands.at[0], &prim_top_k);
    int last = result_shape(node).rank - 1;
    if (top_k && result_shape(node).at[last] == 1 &&
        node->attributes->starts.at[last] == offsetof(Ranked, index) / sizeof(int64_t))
        return (Bounds){0, operand_type(top_k, 0).shape.at[last - 1] - 1};
    return of_first_operand(node, fuel);
}

static Bounds of_reduce(const Node *node, int *fuel) {
    Combiner combiner = node->attributes->combiner;
    bool chooses = combiner == COMBINE_MAX || combiner == COMBINE_MIN;
    return chooses && element_count(node->operands.at[0]) > 0 ? of_first_operand(node, fuel)
                                                              : unbounded;
}

static Bounds of_add(Bounds a, Bounds b) {
    return (Bounds){a.low + b.low, a.high + b.high};
}

static Bounds of_subtract(Bounds a, Bounds b) {
    return (Bounds){a.low - b.high, a.high - b.low};
}

static Bounds of_multiply(Bounds a, Bounds b) {
    bool is_simple = a.low >= 0 && b.low >= 0 && a.high <= INT64_MAX && b.high <= INT64_MAX;
    return is_simple ? (Bounds){a.low * b.low, a.high * b.high} : unbounded;
}

static Bounds of_remainder(Bounds a, Bounds b) {
    return a.low >= 0 && b.low > 0 ? (Bounds){0, MIN(a.high, b.high - 1)} : unbounded;
}

static Bounds of_maximum(Bounds a, Bounds b) {
    return (Bounds){MAX(a.low, b.low), MAX(a.high, b.high)};
}

static Bounds of_minimum(Bounds a, Bounds b) {
    return (Bounds){MIN(a.low, b.low), MIN(a.high, b.high)};
}

static Bounds of_less(Bounds a, Bounds b) {
    return (Bounds){a.high < b.low, a.low < b.high};
}

static Bounds of_less_equal(Bounds a, Bounds b) {
    return (Bounds){a.high <= b.low, a.low <= b.high};
}

static Bounds of_not_equal(Bounds a, Bounds b) {
    return (Bounds){a.high < b.low || b.high < a.low, 1};
}

static const struct {
    const Primitive *primitive;
    unsigned kinds; // of operand 0
    Bounds (*of_node)(const Node *node, int *fuel);
    Bounds (*of_pair)(Bounds a, Bounds b);
} bounders[] = {
    {&prim_constant, 0, of_constant},
    {&prim_iota, 0, of_iota},
    {&prim_broadcast, KIND_BITS, of_first_operand},
    {&prim_reshape, KIND_BITS, of_first_operand},
    {&prim_transpose, KIND_BITS, of_first_operand},
    {&prim_window, KIND_BITS, of_first_operand},
    {&prim_gather, KIND_BITS, of_first_operand},
    {&prim_convert, KIND_BITS, of_first_operand},
    {&prim_bitcast, KIND_BITS, of_first_operand},
    {&prim_slice, KIND_BITS, of_slice},
    {&prim_reduce, KIND_BITS, of_reduce},
    {&prim_select, KIND_BITS, of_select},
    {&prim_check, KIND_BITS, of_check},
    {&prim_pad, KIND_BITS, of_any_operand},
    {&prim_concatenate, KIND_BITS, of_any_operand},
    {&prim_add, KIND_INTEGER, NULL, of_add},
    {&prim_subtract, KIND_INTEGER, NULL, of_subtract},
    {&prim_multiply, KIND_INTEGER, NULL, of_multiply},
    {&prim_remainder, KIND_INTEGER, NULL, of_remainder},
    {&prim_maximum, KIND_BITS, NULL, of_maximum},
    {&prim_minimum, KIND_BITS, NULL, of_minimum},
    {&prim_bit_or, KIND_BOOL, NULL, of_maximum},
    {&prim_bit_and, KIND_BOOL, NULL, of_minimum},
    {&prim_less, KIND_BITS, NULL, of_less},
    {&prim_less_equal, KIND_BITS, NULL, of_less_equal},
    {&prim_not_equal, KIND_BITS, NULL, of_not_equal},
};

// As if integers did not wrap.
static Bounds exact_bounds(const Node *node, int *fuel) {
    for (size_t i = 0; i < G_N_ELEMENTS(bounders); i++) {
        if (bounders[i].primitive != node->primitive ||
            (bounders[i].kinds && !dtype_is(operand_type(node, 0).dtype, bounders[i].kinds)))
            continue;
        if (bounders[i].of_node)
            return bounders[i].of_node(node, fuel);
        Bounds first = bounds_of(node->operands.at[0], fuel);
        return bounders[i].of_pair(first, bounds_of(node->operands.at[1], fuel));
    }
    return unbounded;
}

// For an integer or a boolean.
static Bounds bounds_of(const Value *value, int *fuel) {
    DType dtype = value->type.dtype;
    Bounds all = {widen(dtype, scalar_lowest(dtype)), widen(dtype, scalar_highest(dtype))};
    if (!value->node || element_count(value) == 0 || --*fuel < 0)
        return all;
    Bounds bounds = exact_bounds(value->node, fuel);
    return bounds.low >= all.low && bounds.high <= all.high ? bounds : all;
}

static bool check_that_holds(Rewriter *r, Node *node) {
    (void)r;
    int fuel = MAX_VALUES_EXAMINED;
    return bounds_of(node->operands.at[0], &fuel).low == 1 &&
           replace_with(node, node->operands.at[1]);
}

static bool keep_of_constant(Rewriter *r, Node *node) {
    (void)r;
    return stored_tensor(broadcast_source(node->operands.at[0])) != NULL;
}

const Rule check_rules[] = {
    {&prim_check, check_that_holds},
    {&prim_keep, keep_of_constant},
    {0},
};
