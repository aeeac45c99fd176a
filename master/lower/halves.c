#include "master/lower/halves.h"

#include "common/ir/evaluate.h"
#include "master/optimise/constants.h"

enum {
    MOST_MOVEMENTS = 8 // between a 16-bit value and the product that reads it
};

Value *folded_if(bool is_constant, Builder *b, Value *value) {
    const Tensor *tensor = is_constant && !b->failed ? value_constant(b->program, value) : NULL;
    return tensor ? build_constant(b, tensor) : value;
}

static bool holds_exactly(DType dtype, const Tensor *tensor) {
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        Scalar element = tensor_get(tensor, i);
        if (scalar_round(dtype, element).real != element.real)
            return false;
    }
    return true;
}

static Value *narrow_through(Builder *b, Value *value, DType dtype, int depth) {
    const Node *node = value->node;
    const Tensor *tensor = stored_tensor(value);
    if (tensor)
        return holds_exactly(dtype, tensor) ? folded_if(true, b, build_convert(b, value, dtype))
                                            : NULL;
    if (!node || depth == MOST_MOVEMENTS)
        return NULL;
    const Primitive *primitive = node->primitive;
    if (primitive == &prim_convert)
        return operand_type(node, 0).dtype == dtype ? node->operands.at[0] : NULL;
    if (primitive != &prim_reshape && primitive != &prim_transpose && primitive != &prim_slice &&
        primitive != &prim_broadcast && primitive != &prim_pad && primitive != &prim_window)
        return NULL;
    Value *operands[2];
    for (int i = 0; i < node->operands.count; i++) {
        operands[i] = narrow_through(b, node->operands.at[i], dtype, depth + 1);
        if (!operands[i])
            return NULL;
    }
    return build(b, primitive, node->attributes, (Values){operands, node->operands.count});
}

Value *narrowed(Builder *b, Value *value, DType dtype) {
    return narrow_through(b, value, dtype, 0);
}

bool narrow_factors(Builder *b, Value *factors[2], DType dtype) {
    int first = stored_tensor(factors[0]) != NULL; // a constant takes long to look at
    Value *one = narrowed(b, factors[first], dtype);
    Value *other = one ? narrowed(b, factors[!first], dtype) : NULL;
    if (other) {
        factors[first] = one;
        factors[!first] = other;
    }
    return other != NULL;
}
