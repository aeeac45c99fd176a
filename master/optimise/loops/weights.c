// A loop's fixed weights are rearranged once, before it.
#include "common/ir/formulas.h"
#include "common/ir/matrices.h"
#include "common/ir/rewrite.h"
#include "master/optimise/loops/products.h"
#include "master/optimise/regions.h"
#include "master/optimise/strips.h"

enum {
    LEAST_PACKED_BYTES = 128 * 1024, // less is read as fast however it lies
    LEAST_TRANSPOSED_COLUMNS = 16,
};

typedef struct {
    const Value *weights; // a parameter
    bool transposed;
    Value *parameter;
} Copy;

typedef struct {
    Builder *outer;
    Node *loop;
    double room; // bytes
    LIST(Copy) copies;
} Packer;

static Value *pass_in(const Packer *p, Value *argument) {
    int at = pass_into_regions(p->outer->program, p->loop, &p->loop->operands, argument);
    return p->loop->regions.at[0]->parameters.at[at];
}

// The parameter with a product's weights as [K, N], or in strips. Products of
// the same weights share it. NULL if there is no room.
static Value *copy_for(Packer *p, const Node *dot, bool in_strips) {
    Copy copy = {dot->operands.at[1], dot->attributes->transpose_b};
    for (int i = 0; i < p->copies.count; i++)
        if (p->copies.at[i].weights == copy.weights &&
            p->copies.at[i].transposed == copy.transposed)
            return p->copies.at[i].parameter;
    Value *weights = p->loop->operands.at[copy.weights->index + 1];
    if ((double)type_bytes(weights->type) > p->room)
        return NULL;
    p->room -= (double)type_bytes(weights->type);
    p->outer->origin = dot->origin;
    if (copy.transposed)
        weights = build_matrix_transpose(p->outer, weights);
    copy.parameter = pass_in(p, in_strips ? build_strips(p->outer, weights) : weights);
    LIST_PUSH(p->outer->program->arena, &p->copies, copy);
    return copy.parameter;
}

static bool pack_weights(Builder *b, Node *node, void *context) {
    Packer *p = context;
    if (node->primitive != &prim_dot || node->attributes->transpose_a ||
        rank_of(node_result(node)) != 2 || b->region != p->loop->regions.at[0])
        return false;
    Value *x = node->operands.at[0], *weights = node->operands.at[1];
    int64_t columns = extent_of(node_result(node), 1), bytes = type_bytes(weights->type);
    bool packs = bytes >= LEAST_PACKED_BYTES && columns >= 2 * strip_width(dtype_of(x));
    bool turns = node->attributes->transpose_b && columns >= LEAST_TRANSPOSED_COLUMNS;
    if (weights->node || weights->index < first_fixed_parameter(p->loop) || !(packs || turns))
        return false;
    Value *copy = copy_for(p, node, packs);
    return copy && replace_with(node, packs ? build_product_by_strips(b, x, copy, columns)
                                            : build_dot(b, x, copy, false, false));
}

static bool pack_for_loop(Builder *b, Node *node, void *context) {
    if (node->primitive != &prim_while)
        return false;
    Packer p = {b, node, *(const double *)context};
    b->failed |= !rewrite_region(b->program, node->regions.at[0], pack_weights, &p, b->error);
    return false;
}

bool pack_weights_of_loops(Program *program, const Target *target, Error *error) {
    double room = room_for_copies(target);
    return rewrite_region(program, program->main, pack_for_loop, &room, error);
}
