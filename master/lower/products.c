#include "common/ir/compose.h"
#include "common/ir/matrices.h"
#include "common/ir/rewrite.h"
#include "master/lower/libraries.h"
#include "master/lower/lower.h"
#include "master/optimise/constants.h"
#include "master/optimise/weights.h"

enum {
    CACHED_FACTOR_BYTES = 256 * 1024, // stays in the second-level cache
    FEW_ROWS = 4,
    FEW_COLUMNS = 16,
    MANY_COLUMNS = 160,
};

typedef struct {
    const Target *target;
    const int *uses;
    Value **turned; // by value id: its stored transpose, or NULL
    int counted;    // values with a higher id are new
} Lowering;

Product product_of(const Node *node) {
    Dims result = node_result(node)->type.shape;
    Dims right = operand_type(node, 1).shape;
    int last = result.rank - 1;
    if (node->primitive == &prim_dot)
        return (Product){result.at[last - 1], right.at[last - !node->attributes->transpose_b],
                         result.at[last]};
    return (Product){dims_product(dims_slice(result, 0, last)),
                     dims_product(dims_slice(right, 0, last)), result.at[last]};
}

static bool library_takes(const Node *node, const Target *target) {
    return target->device == DEVICE_CUDA && !target->reproducible &&
           cuda_library_is_better(node, target);
}

// A CPU's kernel turns a right-hand factor as it fills its panels. Otherwise, or where that would
// be done again and again, many rows pay for storing it so that vectors can run along the columns.
static bool stores_right_turned(const Builder *b, const Node *node, const Target *target) {
    Product product = product_of(node);
    const Value *right = node->operands.at[1];
    bool in_panels = target->device == DEVICE_CPU &&
                     dtype_bytes(right->type.dtype) >= (int)sizeof(float) &&
                     b->region == b->program->main && !stored_tensor(right) &&
                     !is_saved_weights(b->program, right);
    return node->attributes->transpose_b && !in_panels && product.rows > FEW_ROWS &&
           product.columns >= FEW_COLUMNS / 2;
}

static Value *stored_transpose(Builder *b, const Lowering *lowering, Value *x) {
    Value *own = NULL;
    Value **turned = x->id < lowering->counted ? &lowering->turned[x->id] : &own;
    if (!*turned)
        *turned = build_unary(b, &prim_copy, build_matrix_transpose(b, x));
    return *turned;
}

static const Node *with_columns_last(Builder *b, const Node *node, const Lowering *lowering) {
    if (node->primitive != &prim_dot || !stores_right_turned(b, node, lowering->target))
        return node;
    Value *right = stored_transpose(b, lowering, node->operands.at[1]);
    Value *dot = build_dot(b, node->operands.at[0], right, node->attributes->transpose_a, false);
    return b->failed ? node : dot->node;
}

// A CPU's kernel walks down a transposed left-hand factor once for each panel.
static bool turn_left_factor(Builder *b, Node *node, void *lowering) {
    if (node->primitive != &prim_dot || !node->attributes->transpose_a)
        return false;
    Product product = product_of(node);
    if (product.columns < MANY_COLUMNS ||
        product.rows * product.depth * (int64_t)sizeof(float) <= CACHED_FACTOR_BYTES)
        return false;
    Value *left = stored_transpose(b, lowering, node->operands.at[0]);
    return replace_with(
        node, build_dot(b, left, node->operands.at[1], false, node->attributes->transpose_b));
}

static bool lower_node(Builder *b, Node *node, void *context) {
    const Lowering *lowering = context;
    if (node->primitive->decompose) {
        if (library_takes(node, lowering->target))
            return false;
        if (node->primitive == &prim_convolution && lowering->target->device == DEVICE_CPU &&
            replace_with(node, convolve_whole_rows(b, node)))
            return true;
        const Node *turned = with_columns_last(b, node, lowering);
        return replace_with(node, node->primitive->decompose(b, turned));
    }
    if (node->primitive != &prim_reduce || node->attributes->combiner != COMBINE_SUM)
        return false;
    const Value *x = node->operands.at[0];
    const Node *product = made_by(x, &prim_multiply);
    if (!product || x->id >= lowering->counted || lowering->uses[x->id] != 1)
        return false;
    const Target *target = lowering->target;
    if (target->device == DEVICE_CUDA && !target->reproducible &&
        replace_with(node, filter_gradient_for_cublas(b, node, product, target)))
        return true;
    Attributes attributes = {.axes = node->attributes->axes};
    return replace_with(node, build(b, &prim_sum_products, &attributes, product->operands));
}

static bool rewrite_products(Program *program, const Target *target, NodeRewriter rewriter,
                             Error *error) {
    g_autoptr(Arena) arena = arena_create();
    Lowering lowering = {target, count_uses(arena, program),
                         ARENA_ARRAY(arena, Value *, program->value_count), program->value_count};
    return rewrite_region(program, program->main, rewriter, &lowering, error);
}

bool turn_left_factors(Program *program, const Target *target, Error *error) {
    return rewrite_products(program, target, turn_left_factor, error);
}

bool lower_products(Program *program, const Target *target, Error *error) {
    return rewrite_products(program, target, lower_node, error);
}
