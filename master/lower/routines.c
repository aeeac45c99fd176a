#include "common/ir/rewrite.h"
#include "master/lower/lower.h"
#include "master/ops/linear/linear.h"
#include "master/ops/ordering.h"

// Each gives NULL to leave the node as it is.
static const struct {
    const Primitive *primitive;
    Value *(*expand)(Builder *b, const Node *node, bool has_routines);
} expansions[] = {
    {&prim_cholesky, expand_cholesky},
    {&prim_lower_solve, expand_lower_solve},
    {&prim_kth_largest, expand_kth_largest},
};

static bool expand_node(Builder *b, Node *node, void *has_routines) {
    for (size_t i = 0; i < G_N_ELEMENTS(expansions); i++)
        if (expansions[i].primitive == node->primitive &&
            dims_product(node_result(node)->type.shape) > 0)
            return replace_with(node, expansions[i].expand(b, node, *(const bool *)has_routines));
    return false;
}

bool expand_routines(Program *program, const Target *target, Error *error) {
    bool has_routines = target->device == DEVICE_CPU;
    return rewrite_region(program, program->main, expand_node, &has_routines, error);
}
