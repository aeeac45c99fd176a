// A product copies a large factor into panels as it goes, which few rows do not repay.
#include "common/base/numbers.h"
#include "common/ir/formulas.h"
#include "common/ir/matrices.h"
#include "common/ir/rewrite.h"
#include "master/optimise/loops/products.h"
#include "master/optimise/regions.h"

enum {
    STRIP_BYTES = 256,               // a register tile's width
    LEAST_PACKED_BYTES = 128 * 1024, // less is read as fast however it lies
    LEAST_TRANSPOSED_COLUMNS = 16,
    SHARE_OF_MEMORY = 8,
};

typedef struct {
    Builder *outer;
    Node *loop;
    double room; // bytes
} Packer;

static Value *pass_in(const Packer *p, Value *argument) {
    int at = pass_into_regions(p->outer->program, p->loop, &p->loop->operands, argument);
    return p->loop->regions.at[0]->parameters.at[at];
}

// From [K, N] to [strips, K, width].
static Value *build_strips(Builder *b, Value *weights, int64_t width) {
    int64_t depth = extent_of(weights, 0), columns = extent_of(weights, 1);
    int64_t strips = divide_up(columns, width);
    weights = build_pad(b, weights, build_like(b, weights, 0), DIMS(0, 0),
                        DIMS(0, strips * width - columns));
    return build_move_axis(b, build_reshape(b, weights, DIMS(depth, strips, width)), 1, 0);
}

static Value *build_product_by_strips(Builder *b, Value *x, Value *strips, int64_t columns) {
    Dims shape = dims_join(DIMS(extent_of(x, 0)), shape_of(strips));
    Value *y = build(b, &prim_sum_products, &(Attributes){.axes = DIMS(2)},
                     VALUES(build_broadcast(b, x, shape, DIMS(0, 2)),
                            build_broadcast(b, strips, shape, DIMS(1, 2, 3))));
    y = build_reshape(b, y, DIMS(shape.at[0], shape.at[1] * shape.at[3]));
    return build_slice_axis(b, y, 1, 0, columns);
}

static bool pack_weights(Builder *b, Node *node, void *context) {
    Packer *p = context;
    if (node->primitive != &prim_dot || node->attributes->transpose_a ||
        rank_of(node_result(node)) != 2 || b->region != p->loop->regions.at[0])
        return false;
    Value *x = node->operands.at[0], *weights = node->operands.at[1];
    int64_t columns = extent_of(node_result(node), 1), bytes = type_bytes(weights->type);
    int64_t width = STRIP_BYTES / dtype_bytes(dtype_of(x));
    bool packs = bytes >= LEAST_PACKED_BYTES && columns >= 2 * width;
    bool turns = node->attributes->transpose_b && columns >= LEAST_TRANSPOSED_COLUMNS;
    if (weights->node || weights->index < first_fixed_parameter(p->loop) || !(packs || turns) ||
        (double)bytes > p->room)
        return false;
    p->room -= (double)bytes;
    p->outer->origin = node->origin;
    weights = p->loop->operands.at[weights->index + 1];
    if (turns)
        weights = build_matrix_transpose(p->outer, weights);
    if (!packs)
        return replace_with(node, build_dot(b, x, pass_in(p, weights), false, false));
    Value *strips = pass_in(p, build_strips(p->outer, weights, width));
    return replace_with(node, build_product_by_strips(b, x, strips, columns));
}

static bool pack_for_loop(Builder *b, Node *node, void *context) {
    if (node->primitive != &prim_while)
        return false;
    Packer p = {b, node, *(const double *)context};
    b->failed |= !rewrite_region(b->program, node->regions.at[0], pack_weights, &p, b->error);
    return false;
}

bool pack_weights_of_loops(Program *program, const Target *target, Error *error) {
    bool is_limited = target->memory_limit > 0 && !target->reproducible;
    double room = is_limited ? (double)target->memory_limit / SHARE_OF_MEMORY : G_MAXDOUBLE;
    return rewrite_region(program, program->main, pack_for_loop, &room, error);
}
