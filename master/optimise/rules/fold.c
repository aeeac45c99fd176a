#include "common/ir/dim_rule.h"
#include "common/ir/evaluate.h"
#include "master/optimise/constants.h"
#include "master/optimise/rules/rules.h"

#include <string.h>

enum {
    MAX_FOLDED_WORK = 1 << 22, // plain evaluation does this in about a tenth of a second
    MAX_GROWN_ELEMENTS = 256,  // for a result that is larger than what it is made from
};

// A tensor that shares another's bytes.
static Value *build_alias(Builder *b, const Tensor *tensor, Type type) {
    return build_constant(
        b, arena_copy(b->program->arena, &(Tensor){type, tensor->data}, sizeof(Tensor)));
}

static bool uniform_constant(Rewriter *r, Node *node) {
    const Tensor *tensor = node->attributes->tensor;
    Type scalar = {tensor->type.dtype, NO_DIMS};
    if (tensor_count(tensor) < 2 ||
        memcmp(tensor->data, tensor_element(tensor, 1),
               (size_t)(type_bytes(tensor->type) - type_bytes(scalar))) != 0)
        return false;
    Value *element = build_alias(r->b, tensor, scalar);
    return replace_with(node, build_broadcast(r->b, element, tensor->type.shape, NO_DIMS));
}

static bool view_of_constant(Rewriter *r, Node *node) {
    const Tensor *tensor = stored_tensor(node->operands.at[0]);
    return tensor && replace_with(node, build_alias(r->b, tensor, node_result(node)->type));
}

// Iotas and broadcasts stay as they are, and are evaluated only for the node that reads them.
static bool is_constant(Value *value) {
    const Value *source = broadcast_source(value);
    return stored_tensor(source) || made_by(source, &prim_iota);
}

static bool is_worth_folding(Arena *arena, const Node *node) {
    int64_t stored = 0;
    double work = node_work(node, dim_rule_of(arena, node));
    for (int i = 0; i < node->operands.count; i++) {
        Value *operand = node->operands.at[i];
        const Tensor *tensor = stored_tensor(broadcast_source(operand));
        stored += tensor ? tensor_count(tensor) : 0;
        work += stored_tensor(operand) ? 0 : (double)element_count(operand);
    }
    return work <= MAX_FOLDED_WORK &&
           element_count(node_result(node)) <= MAX(stored, MAX_GROWN_ELEMENTS);
}

// The result goes in `arena`, and the operands that must be made first in `scratch`.
static const Tensor *evaluate_constant(Arena *arena, Arena *scratch, const Value *value) {
    const Tensor *result = stored_tensor(value);
    if (result)
        return result;
    Values operands = value->node->operands;
    const Tensor **contents = ARENA_ARRAY(scratch, const Tensor *, operands.count);
    for (int i = 0; i < operands.count; i++) {
        contents[i] = evaluate_constant(scratch, scratch, operands.at[i]);
        if (!contents[i])
            return NULL;
    }
    Error ignored;
    return evaluate_node(arena, value->node, contents, &result, &ignored) ? result : NULL;
}

static bool node_of_constants(Rewriter *r, Node *node) {
    if (!is_plain(node) || node->operands.count == 0 || node->primitive == &prim_broadcast)
        return false;
    for (int i = 0; i < node->operands.count; i++)
        if (!is_constant(node->operands.at[i]))
            return false;
    g_autoptr(Arena) scratch = arena_create();
    int64_t bytes = type_bytes(node_result(node)->type);
    int64_t charged = bytes > SMALL_CONSTANT_BYTES ? bytes : 0;
    if (charged > r->foldable_bytes || !is_worth_folding(scratch, node))
        return false;
    r->foldable_bytes -= charged;
    const Tensor *result = evaluate_constant(r->b->program->arena, scratch, node_result(node));
    return result && replace_with(node, build_constant(r->b, result));
}

const Rule folding_rules[] = {
    {&prim_constant, uniform_constant},
    {&prim_reshape, view_of_constant},
    {NULL, node_of_constants},
    {0},
};
