// Primitives with no operand.
#include "common/primitives/describe.h"

static bool infer_constant(const Node *node, Type *results, Error *error) {
    if (!node->attributes->tensor)
        return refuse(node, error, "it has no tensor");
    results[0] = node->attributes->tensor->type;
    return true;
}

// Only constants of one element are fused.
static const Term *constant_element(Elements *elements, const Node *node,
                                    const Index *index G_GNUC_UNUSED) {
    const Tensor *tensor = node->attributes->tensor;
    return term_constant(elements->kernel, tensor->type.dtype, tensor_get(tensor, 0));
}

const Primitive prim_constant = {.name = "constant",
                                 .class = CLASS_MOVEMENT,
                                 .infer = infer_constant,
                                 .element = constant_element,
                                 .gradient = no_gradient};

static bool infer_unset(const Node *node, Type *results, Error *error) {
    results[0] = (Type){node->attributes->dtype, node->attributes->shape};
    return results[0].dtype != DTYPE_NONE || refuse(node, error, "it needs a dtype");
}

static bool evaluate_unset(const Node *node G_GNUC_UNUSED,
                           const Tensor *const *operands G_GNUC_UNUSED,
                           Tensor *const *results G_GNUC_UNUSED, Error *error G_GNUC_UNUSED) {
    return true;
}

const Primitive prim_unset = {.name = "unset",
                              .class = CLASS_CONTROL,
                              .infer = infer_unset,
                              .relate = label_result_axes,
                              .evaluate = evaluate_unset,
                              .gradient = no_gradient};

static bool infer_iota(const Node *node, Type *results, Error *error) {
    const Attributes *a = node->attributes;
    if (!dtype_is(a->dtype, KIND_REAL) || a->axis < 0 || a->axis >= a->shape.rank)
        return refuse(node, error, "it needs a real dtype and an axis of its shape");
    results[0] = (Type){a->dtype, a->shape};
    return true;
}

static bool evaluate_iota(const Node *node, const Tensor *const *operands G_GNUC_UNUSED,
                          Tensor *const *results, Error *error G_GNUC_UNUSED) {
    const Attributes *a = node->attributes;
    int64_t at = 0;
    FOR_EACH_INDEX (index, a->shape)
        tensor_set(results[0], at++,
                   scalar_convert(DTYPE_I64, a->dtype, (Scalar){.integer = index.at[a->axis]}));
    return true;
}

static const Term *iota_element(Elements *elements, const Node *node, const Index *index) {
    const Attributes *a = node->attributes;
    DType counted =
        a->shape.at[a->axis] <= INT32_MAX && dtype_bytes(a->dtype) < 8 ? DTYPE_I32 : DTYPE_I64;
    return term_convert(elements->kernel, term_index(elements->kernel, counted, index->at[a->axis]),
                        a->dtype);
}

const Primitive prim_iota = {.name = "iota",
                             .class = CLASS_MOVEMENT,
                             .infer = infer_iota,
                             .relate = label_result_axes,
                             .evaluate = evaluate_iota,
                             .element = iota_element,
                             .gradient = no_gradient};
