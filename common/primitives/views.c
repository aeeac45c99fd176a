// The same bytes under another type.
#include "common/primitives/views.h"

#include "common/base/numbers.h"
#include "common/primitives/describe.h"

static bool infer_reshape(const Node *node, Type *results, Error *error) {
    Type x = operand_type(node, 0);
    results[0] = (Type){x.dtype, node->attributes->shape};
    if (!type_check(results[0], error))
        return false;
    return dims_product(x.shape) == dims_product(results[0].shape) ||
           refuse(node, error, "%s has another number of elements",
                  dims_text(results[0].shape).text);
}

// Two axes correspond where the axes before them hold the same number of elements.
static void relate_reshape(const Node *node, DimRule *rule) {
    Dims from = operand_type(node, 0).shape;
    Dims to = node_result(node)->type.shape;
    label_result_axes(node, rule);
    rule->indivisible = ~0U;
    int a = 0;
    int r = 0;
    int64_t before_a = 1;
    int64_t before_r = 1;
    while (a < from.rank && r < to.rank) {
        bool level = before_a == before_r;
        bool paired = level && (from.at[a] == 1) == (to.at[r] == 1);
        if (paired) {
            rule->operands[0].at[a] = (int8_t)r;
            rule->extents.at[r] = greatest_common_divisor(from.at[a], to.at[r]);
            if (dims_product(to) > 0)
                rule->indivisible &= ~(1U << r);
        }
        bool step_a = level ? paired || from.at[a] == 1 : before_a < before_r;
        if (step_a)
            before_a *= MAX(from.at[a], 1);
        if (paired || !step_a)
            before_r *= MAX(to.at[r], 1);
        a += step_a;
        r += paired || !step_a;
    }
}

// For each axis of the result, the operand's axis that it is a part of. False if one spans two.
static bool find_parents(Dims from, Dims to, Dims *parents) {
    *parents = dims_filled(to.rank, -1);
    int r = 0;
    for (int axis = 0; axis < from.rank; axis++) {
        int64_t covered = 1;
        for (; covered < from.at[axis] && r < to.rank; r++) {
            covered *= to.at[r];
            parents->at[r] = axis;
        }
        if (covered != from.at[axis])
            return false;
    }
    return true;
}

bool shapes_only_split(Dims from, Dims to) {
    Dims parents;
    return find_parents(from, to, &parents);
}

bool reshape_is_affine(const Node *node) {
    return node->primitive == &prim_reshape &&
           shapes_only_split(operand_type(node, 0).shape, node_result(node)->type.shape);
}

static const Term *reshape_element(Elements *elements, const Node *node, const Index *index) {
    Kernel *k = elements->kernel;
    Dims to = node_result(node)->type.shape;
    Dims parents;
    find_parents(operand_type(node, 0).shape, to, &parents);
    Index inner = {.rank = operand_type(node, 0).shape.rank, .guard = index->guard};
    for (int r = 0; r < to.rank; r++) {
        if (parents.at[r] >= 0 && to.at[r] > 1) {
            Affine *parent = &inner.at[parents.at[r]];
            *parent = affine_add(k, affine_scale(k, *parent, to.at[r], 0), index->at[r]);
        }
    }
    return element_of(elements, node->operands.at[0], &inner);
}

const Primitive prim_reshape = {.name = "reshape",
                                .class = CLASS_VIEW,
                                .arity = 1,
                                .infer = infer_reshape,
                                .relate = relate_reshape,
                                .evaluate = evaluate_same_bytes,
                                .element = reshape_element,
                                .gradient = gradient_of_reshape};

static bool infer_reinterpret(const Node *node, Type *results, Error *error) {
    Type x = operand_type(node, 0);
    DType dtype = node->attributes->dtype;
    int from = dtype_bytes(x.dtype);
    int to = dtype_bytes(dtype);
    if (!dtype_is(dtype, KIND_NUMBER) || from == to)
        return refuse(node, error, "%s is not a number of another size", dtype_name(dtype));
    if (from > to)
        dims_append(&x.shape, from / to);
    else if (x.shape.rank == 0 || x.shape.at[--x.shape.rank] != to / from)
        return refuse(node, error, "the last axis must be %d long to make %s", to / from,
                      dtype_name(dtype));
    results[0] = (Type){dtype, x.shape};
    return true;
}

static void relate_reinterpret(const Node *node, DimRule *rule) {
    label_result_axes(node, rule);
    int shared = MIN(rule->extents.rank, operand_type(node, 0).shape.rank);
    label_in_sequence(&rule->operands[0], shared);
    rule->indivisible = ~0U << shared;
}

const Primitive prim_reinterpret = {.name = "reinterpret",
                                    .class = CLASS_VIEW,
                                    .arity = 1,
                                    .kinds = KIND_NUMBER,
                                    .infer = infer_reinterpret,
                                    .relate = relate_reinterpret,
                                    .evaluate = evaluate_same_bytes,
                                    .gradient = no_gradient};
