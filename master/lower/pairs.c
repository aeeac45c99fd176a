// Some processors multiply two bfloat16 in each lane at once. Neighbours along a product's depth
// are packed into 32 bits, and to all later passes it is then a product of half the depth.
#include "common/ir/formulas.h"
#include "common/ir/matrices.h"
#include "common/ir/rewrite.h"
#include "master/lower/halves.h"
#include "master/lower/libraries.h"
#include "master/lower/lower.h"
#include "master/optimise/constants.h"
#include "master/optimise/weights.h"

enum {
    // With less, packing costs more than it saves. Weights are packed only once.
    LEAST_ROWS = 8,
    LEAST_DEPTH = 16,
    LEAST_COLUMNS = 16,
};

// Packing would store each of a broadcast's copies.
static bool repeats_elements(const Value *x) {
    for (; x->node && x->node->operands.count > 0 && !made_by(x, &prim_convert);
         x = x->node->operands.at[0])
        if (made_by(x, &prim_broadcast) || made_by(x, &prim_window))
            return true;
    return false;
}

// uint32, with each even element of the axis in the low half, and the next in the high half.
static Value *pack_pairs(Builder *b, Value *x, int axis) {
    Dims shape = shape_of(x), zeros = dims_filled(shape.rank, 0), high = zeros;
    high.at[axis] = shape.at[axis] % 2;
    x = build_bitcast(b, x, DTYPE_U16);
    x = build_pad(b, x, build_like(b, x, 0), zeros, high);
    Dims starts = zeros, strides = dims_filled(shape.rank, 1);
    strides.at[axis] = 2;
    shape.at[axis] = extent_of(x, axis) / 2;
    Value *halves[2];
    for (int odd = 0; odd < 2; odd++) {
        starts.at[axis] = odd;
        halves[odd] = build_convert(b, build_slice(b, x, starts, strides, shape), DTYPE_U32);
    }
    return build_or(b, halves[0],
                    build_binary(b, &prim_shift_left, halves[1], build_like(b, halves[1], 16)));
}

static Value *multiply_in_pairs(Builder *b, const Node *dot, Value *const factors[2]) {
    const Attributes *a = dot->attributes;
    int depth = rank_of(factors[0]) - 1; // its place among the loops [B..., M, K / 2, N]
    Value *x = build_unary(b, &prim_copy, pack_pairs(b, factors[0], depth - a->transpose_a));
    if (a->transpose_a)
        x = build_unary(b, &prim_copy, build_matrix_transpose(b, x));
    Value *y = build_unary(b, &prim_copy, pack_pairs(b, factors[1], depth - !a->transpose_b));
    if (a->transpose_b)
        y = build_matrix_transpose(b, y);
    Dims shape = dims_join(shape_of(x), DIMS(extent_of(y, -1)));
    x = build_broadcast(b, x, shape, dims_sequence(0, depth + 1));
    y = build_broadcast(b, y, shape, dims_without(dims_sequence(0, shape.rank), DIMS(depth - 1)));
    return build(b, &prim_sum_products, &(Attributes){.axes = DIMS(depth), .dtype = DTYPE_BF16},
                 VALUES(x, y));
}

static bool pair_factors(Builder *b, Node *node, void *context G_GNUC_UNUSED) {
    if (node->primitive != &prim_dot || operand_type(node, 0).dtype != DTYPE_F32 ||
        b->region != b->program->main)
        return false;
    Value *factors[] = {node->operands.at[0], node->operands.at[1]};
    Product product = product_of(node);
    bool has_weights = stored_tensor(factors[1]) || is_saved_weights(b->program, factors[1]);
    return (has_weights || product.rows >= LEAST_ROWS) && product.depth >= LEAST_DEPTH &&
           product.columns >= LEAST_COLUMNS && narrow_factors(b, factors, DTYPE_BF16) &&
           !repeats_elements(node->operands.at[0]) && !repeats_elements(node->operands.at[1]) &&
           replace_with(node, multiply_in_pairs(b, node, factors));
}

bool pair_products(Program *program, const Target *target, Error *error) {
    return !target->multiplies_pairs ||
           rewrite_region(program, program->main, pair_factors, NULL, error);
}
