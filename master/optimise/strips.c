#include "master/optimise/strips.h"

#include "common/base/numbers.h"
#include "common/ir/formulas.h"
#include "common/ir/matrices.h"
#include "common/ir/rewrite.h"
#include "master/optimise/constants.h"
#include "master/optimise/weights.h"

enum {
    STRIP_BYTES = 256, // a register tile's width
    SHARE_OF_MEMORY = 8,

    MOST_ROWS = 256,
    LEAST_STRIPS = 8,
    LEAST_CONSTANT_BYTES = 1 << 20, // less stays in the second-level cache
};

int64_t strip_width(DType dtype) {
    return STRIP_BYTES / dtype_bytes(dtype);
}

Value *build_strips(Builder *b, Value *weights) {
    int64_t depth = extent_of(weights, 0), columns = extent_of(weights, 1);
    int64_t width = strip_width(dtype_of(weights)), strips = divide_up(columns, width);
    weights = build_pad(b, weights, build_like(b, weights, 0), DIMS(0, 0),
                        DIMS(0, strips * width - columns));
    return build_move_axis(b, build_reshape(b, weights, DIMS(depth, strips, width)), 1, 0);
}

Value *build_product_by_strips(Builder *b, Value *x, Value *strips, int64_t columns) {
    Dims shape = dims_join(DIMS(extent_of(x, 0)), shape_of(strips));
    Value *y = build(b, &prim_sum_products, &(Attributes){.axes = DIMS(2)},
                     VALUES(build_broadcast(b, x, shape, DIMS(0, 2)),
                            build_broadcast(b, strips, shape, DIMS(1, 2, 3))));
    y = build_reshape(b, y, DIMS(shape.at[0], shape.at[1] * shape.at[3]));
    return build_slice_axis(b, y, 1, 0, columns);
}

double room_for_copies(const Target *target) {
    return target->memory_limit > 0 ? (double)target->memory_limit / SHARE_OF_MEMORY : G_MAXDOUBLE;
}

typedef struct {
    double room;        // a program for more rows may want the same weights as they are
    GHashTable *strips; // by weights; one for each way round
    GHashTable *turned_strips;
} Packer;

static bool is_worth_packing(const Builder *b, const Node *dot) {
    const Value *weights = dot->operands.at[1], *y = node_result(dot);
    DType dtype = weights->type.dtype;
    return b->region == b->program->main && !dot->attributes->transpose_a && rank_of(y) == 2 &&
           (dtype == DTYPE_F32 || dtype == DTYPE_F64) && extent_of(y, 0) <= MOST_ROWS &&
           extent_of(y, 1) >= LEAST_STRIPS * strip_width(dtype) &&
           type_bytes(weights->type) >= LEAST_CONSTANT_BYTES &&
           (stored_tensor(weights) || is_saved_weights(b->program, weights));
}

static bool pack_constant(Builder *b, Node *node, void *context) {
    Packer *p = context;
    if (node->primitive != &prim_dot || !is_worth_packing(b, node))
        return false;
    Value *weights = node->operands.at[1];
    bool turns = node->attributes->transpose_b;
    GHashTable *known = turns ? p->turned_strips : p->strips;
    Value *strips = g_hash_table_lookup(known, weights);
    if (!strips && (double)type_bytes(weights->type) <= p->room) {
        p->room -= (double)type_bytes(weights->type);
        strips = build_strips(b, turns ? build_matrix_transpose(b, weights) : weights);
        strips = build_unary(b, &prim_copy, strips);
        g_hash_table_insert(known, weights, strips);
    }
    return strips && replace_with(node, build_product_by_strips(b, node->operands.at[0], strips,
                                                                extent_of(node_result(node), 1)));
}

bool pack_constant_weights(Program *program, const Target *target, Error *error) {
    g_autoptr(GHashTable) strips = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) turned_strips = g_hash_table_new(NULL, NULL);
    Packer p = {room_for_copies(target), strips, turned_strips};
    return rewrite_region(program, program->main, pack_constant, &p, error);
}
