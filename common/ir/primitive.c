#include "common/primitives/primitives.h"

#include <string.h>

#define PRIMITIVE_ADDRESS(name) &prim_##name,
const Primitive *const all_primitives[] = {ALL_PRIMITIVES(PRIMITIVE_ADDRESS)};
const int primitive_count = G_N_ELEMENTS(all_primitives);

const Primitive *primitive_find(const char *name) {
    for (int i = 0; i < primitive_count; i++)
        if (strcmp(all_primitives[i]->name, name) == 0)
            return all_primitives[i];
    return NULL;
}

const Primitive *combiner_primitive(Combiner combiner) {
    static const Primitive *const primitives[COMBINER_COUNT] = {
        [COMBINE_SUM] = &prim_add,
        [COMBINE_PRODUCT] = &prim_multiply,
        [COMBINE_MAX] = &prim_maximum,
        [COMBINE_MIN] = &prim_minimum,
    };
    return primitives[combiner];
}

int node_count_results(const Node *node) {
    return node->primitive->count_results ? node->primitive->count_results(node) : 1;
}

bool node_infer(const Node *node, Type *results, Error *error) {
    const Primitive *primitive = node->primitive;
    if (primitive->arity >= 0 && node->operands.count != primitive->arity)
        return FAIL(error, ERROR_INVALID, "%s takes %d operands, not %d", primitive->name,
                    primitive->arity, node->operands.count);
    if (node->regions.count > 0 && primitive->class != CLASS_CONTROL &&
        primitive->class != CLASS_GROUP)
        return FAIL(error, ERROR_INVALID, "%s takes no region", primitive->name);
    if (primitive->kinds && node->operands.count > 0 &&
        !dtype_is(operand_type(node, 0).dtype, primitive->kinds))
        return FAIL(error, ERROR_UNSUPPORTED, "%s is not defined for %s", primitive->name,
                    type_text(operand_type(node, 0)).text);
    for (int i = 0; i < attribute_field_count; i++) {
        const AttributeField *field = &attribute_fields[i];
        const void *contents = (const char *)node->attributes + field->offset;
        if (field->kind == ATTRIBUTE_DIMS && dims_overfull(*(const Dims *)contents))
            return FAIL(error, ERROR_UNSUPPORTED, "a tensor has more than %d axes", MAX_RANK);
    }
    if (!primitive->infer(node, results, error))
        return false;
    for (int i = 0; i < node_count_results(node); i++)
        if (!type_check(results[i], error))
            return false;
    return true;
}
