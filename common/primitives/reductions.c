// Accumulation along axes. The labels are the operand's axes, which are also the kernel's loops.
#include "common/primitives/describe.h"

static Combiner combiner_of(const Node *node) {
    return node->primitive == &prim_sum_products ? COMBINE_SUM : node->attributes->combiner;
}

static bool takes_pairs(const Node *node) {
    return node->primitive == &prim_sum_products && node->attributes->dtype != DTYPE_NONE;
}

static unsigned axes_mask(Dims axes) {
    unsigned mask = 0;
    for (int i = 0; i < axes.rank; i++)
        mask |= 1U << axes.at[i];
    return mask;
}

static bool infer_reduce(const Node *node, Type *results, Error *error) {
    Dims axes = node->attributes->axes;
    if (!infer_elementwise(node, results, error) || !check_combiner(node, combiner_of(node), error))
        return false;
    if (axes.rank == 0 || !axes_ascend(axes, results[0].shape.rank))
        return refuse(node, error, "%s are not its axes in order", dims_text(axes).text);
    results[0].shape = dims_without(results[0].shape, axes);
    if (!takes_pairs(node))
        return true;
    results[0].dtype = DTYPE_F32;
    return (node->attributes->dtype == DTYPE_BF16 && operand_type(node, 0).dtype == DTYPE_U32) ||
           refuse(node, error, "pairs must be of bfloat16, in uint32");
}

static void relate_reduce(const Node *node, DimRule *rule) {
    const Attributes *a = node->attributes;
    rule->extents = operand_type(node, 0).shape;
    for (int i = 0; i < node->operands.count; i++)
        label_in_sequence(&rule->operands[i], rule->extents.rank);
    Dims kept = dims_without(dims_sequence(0, rule->extents.rank), a->axes);
    for (int axis = 0; axis < kept.rank; axis++)
        rule->results[0].at[axis] = (int8_t)kept.at[axis];
    rule->combiners[0] = combiner_of(node);
    rule->indivisible = a->in_order ? axes_mask(a->axes) : 0;
}

// Floats are accumulated in float64, so that this can be the reference for any order.
static DType accumulated_dtype(DType dtype) {
    return dtype_is(dtype, KIND_FLOAT) ? DTYPE_F64 : dtype;
}

static Scalar multiply_pairs(Scalar x, Scalar y) {
    double sum = 0;
    for (int shift = 0; shift <= 16; shift += 16) {
        uint16_t halves[] = {(uint16_t)(x.bits >> shift), (uint16_t)(y.bits >> shift)};
        sum += scalar_load(DTYPE_BF16, &halves[0]).real * scalar_load(DTYPE_BF16, &halves[1]).real;
    }
    return (Scalar){.real = sum};
}

static bool evaluate_reduce(const Node *node, const Tensor *const *operands, Tensor *const *results,
                            Error *error G_GNUC_UNUSED) {
    Type x = operands[0]->type;
    DType dtype = accumulated_dtype(results[0]->type.dtype);
    Dims axes = node->attributes->axes;
    Dims strides = dims_strides(x.shape);
    Dims kept_strides = dims_without(strides, axes);
    Dims inner = dims_pick(x.shape, axes);
    int64_t at = 0;
    FOR_EACH_INDEX (kept, results[0]->type.shape) {
        int64_t first = 0;
        for (int i = 0; i < kept.rank; i++)
            first += kept.at[i] * kept_strides.at[i];
        Scalar pair[2] = {combiner_identity(combiner_of(node), dtype)};
        Dims index = dims_filled(inner.rank, 0);
        for (int64_t left = dims_product(inner); left > 0; left--, dims_advance(&index, &inner)) {
            int64_t offset = first;
            for (int i = 0; i < index.rank; i++)
                offset += index.at[i] * strides.at[axes.at[i]];
            pair[1] = tensor_get(operands[0], offset);
            if (takes_pairs(node))
                pair[1] = multiply_pairs(pair[1], tensor_get(operands[1], offset));
            else if (node->operands.count == 2)
                pair[1] = prim_multiply.compute(
                    dtype, (Scalar[]){pair[1], tensor_get(operands[1], offset)});
            pair[0] = combiner_primitive(combiner_of(node))->compute(dtype, pair);
        }
        tensor_set(results[0], at++, pair[0]);
    }
    return true;
}

static const Term *accumulate_reduce(Elements *elements, const Node *node, int buffer) {
    Kernel *k = elements->kernel;
    Index point = index_of_loops(k, 0);
    const Term *x = element_of(elements, node->operands.at[0], &point);
    const Term *factor =
        node->operands.count == 2 ? element_of(elements, node->operands.at[1], &point) : NULL;
    const Term *total = takes_pairs(node) ? term_sum_pairs(k, x, factor)
                                          : term_accumulate(k, combiner_of(node), x, factor);
    if (node->attributes->in_order)
        k->ordered |= k->accumulating;
    Index kept = index_of_loops(k, k->accumulating);
    if (buffer >= 0)
        elements_store(elements, buffer, &kept, total,
                       elements->combining ? combiner_of(node) : COMBINE_NONE);
    return total;
}

const Primitive prim_reduce = {NAMED(reduce), .class = CLASS_ACCUMULATE, .arity = 1,
                               .accumulate = accumulate_reduce, .gradient = gradient_of_reduce};

const Primitive prim_sum_products = {.name = "sum_products",
                                     .class = CLASS_ACCUMULATE,
                                     .arity = 2,
                                     .infer = infer_reduce,
                                     .relate = relate_reduce,
                                     .evaluate = evaluate_reduce,
                                     .accumulate = accumulate_reduce,
                                     .gradient = gradient_of_sum_products};

static bool infer_scan(const Node *node, Type *results, Error *error) {
    int64_t axis = node->attributes->axis;
    results[0] = operand_type(node, 0);
    if (axis < 0 || axis >= results[0].shape.rank)
        return refuse(node, error, "there is no axis %" G_GINT64_FORMAT, axis);
    return check_combiner(node, node->attributes->combiner, error);
}

static void relate_scan(const Node *node, DimRule *rule) {
    label_elementwise(node, rule);
    rule->indivisible = 1U << node->attributes->axis;
    rule->combiners[0] = node->attributes->combiner;
}

static bool evaluate_scan(const Node *node, const Tensor *const *operands, Tensor *const *results,
                          Error *error G_GNUC_UNUSED) {
    const Attributes *a = node->attributes;
    Type type = results[0]->type;
    int64_t count = tensor_count(results[0]);
    int64_t stride = dims_strides(type.shape).at[a->axis];
    for (int64_t done = 0; done < count; done++) {
        int64_t at = a->reverse ? count - 1 - done : done;
        bool first = done / stride % type.shape.at[a->axis] == 0;
        Scalar pair[] = {first ? combiner_identity(a->combiner, type.dtype)
                               : tensor_get(results[0], a->reverse ? at + stride : at - stride),
                         tensor_get(operands[0], at)};
        tensor_set(results[0], at, combiner_primitive(a->combiner)->compute(type.dtype, pair));
    }
    return true;
}

static const Term *accumulate_scan(Elements *elements, const Node *node, int buffer) {
    Kernel *k = elements->kernel;
    const Attributes *a = node->attributes;
    Index point = index_of_loops(k, 0);
    if (a->reverse)
        point.at[a->axis] = affine_scale(k, point.at[a->axis], -1, k->extents.at[a->axis] - 1);
    k->running = true;
    k->ordered = k->accumulating = 1U << a->axis;
    const Term *x = element_of(elements, node->operands.at[0], &point);
    elements_store(elements, buffer, &point, term_accumulate(k, a->combiner, x, NULL),
                   COMBINE_NONE);
    return NULL;
}

const Primitive prim_scan = {
    NAMED(scan), .class = CLASS_ACCUMULATE,     .arity = 1,
    .cost = 8,   .accumulate = accumulate_scan, .gradient = gradient_of_scan};
