#include "master/optimise/constants.h"
#include "master/optimise/rules/rules.h"

static bool empty_result(Rewriter *r, Node *node) {
    if (!is_plain(node) || node->primitive == &prim_constant ||
        element_count(node_result(node)) > 0)
        return false;
    Tensor *nothing = ARENA_NEW(r->b->program->arena, Tensor);
    *nothing = (Tensor){node_result(node)->type, arena_allocate(r->b->program->arena, 0)};
    return replace_with(node, build_constant(r->b, nothing));
}

static bool combination_of_nothing(Rewriter *r, Node *node) {
    if (element_count(node->operands.at[0]) > 0)
        return false;
    Type type = node_result(node)->type;
    Scalar identity = combiner_identity(node->attributes->combiner, type.dtype);
    return replace_with(node, build_splat(r->b, type, identity));
}

static bool product_of_nothing(Rewriter *r, Node *node) {
    if (element_count(node->operands.at[0]) > 0)
        return false;
    return replace_with(node, build_splat(r->b, node_result(node)->type, (Scalar){0}));
}

static bool pad_of_nothing(Rewriter *r, Node *node) {
    if (element_count(node->operands.at[0]) > 0)
        return false;
    Value *fill = node->operands.at[1];
    return replace_with(node, build_broadcast(r->b, fill, result_shape(node), NO_DIMS));
}

static bool scatter_of_nothing(Rewriter *r, Node *node) {
    (void)r;
    return element_count(node->operands.at[0]) == 0 &&
           replace_with(node, node->operands.at[node->operands.count - 1]);
}

static bool concatenate_without_empty_parts(Rewriter *r, Node *node) {
    Values parts = {0};
    for (int i = 0; i < node->operands.count; i++)
        if (element_count(node->operands.at[i]) > 0)
            LIST_PUSH(r->scratch, &parts, node->operands.at[i]);
    if (parts.count == 1)
        return replace_with(node, parts.at[0]);
    return parts.count < node->operands.count &&
           replace_with(node, build(r->b, &prim_concatenate, node->attributes, parts));
}

const Rule empty_rules[] = {
    {NULL, empty_result},
    {&prim_reduce, combination_of_nothing},
    {&prim_segment_reduce, combination_of_nothing},
    {&prim_dot, product_of_nothing},
    {&prim_convolution, product_of_nothing},
    {&prim_pad, pad_of_nothing},
    {&prim_scatter, scatter_of_nothing},
    {&prim_concatenate, concatenate_without_empty_parts},
    {0},
};
