// The element of a given rank in each row.
#include "common/primitives/describe.h"

#include <stdlib.h>
#include <string.h>

static bool infer_kth_largest(const Node *node, Type *results, Error *error) {
    Type x = operand_type(node, 0);
    int64_t k = node->attributes->count;
    if (x.shape.rank == 0 || (x.dtype != DTYPE_F32 && x.dtype != DTYPE_I32))
        return refuse(node, error, "it takes rows of float32 or int32");
    results[0] = (Type){x.dtype, dims_slice(x.shape, 0, x.shape.rank - 1)};
    return (k > 0 && k <= x.shape.at[x.shape.rank - 1]) ||
           refuse(node, error, "its rows have no element %" G_GINT64_FORMAT, k);
}

static void relate_kth_largest(const Node *node, DimRule *rule) {
    rule->extents = operand_type(node, 0).shape;
    int last = rule->extents.rank - 1;
    label_in_sequence(&rule->operands[0], last + 1);
    label_in_sequence(&rule->results[0], last);
    rule->indivisible = 1U << last;
}

static int compare_bits(const void *a, const void *b, void *dtype) {
    int32_t x = *(const int32_t *)a, y = *(const int32_t *)b;
    int order = (x > y) - (x < y);
    return *(const DType *)dtype == DTYPE_F32 && x < 0 && y < 0 ? -order : order;
}

static bool evaluate_kth_largest(const Node *node, const Tensor *const *operands,
                                 Tensor *const *results, Error *error) {
    Type x = operands[0]->type;
    int64_t width = x.shape.at[x.shape.rank - 1];
    g_autoptr(Arena) arena = arena_create();
    Tensor *row = tensor_create(arena, (Type){x.dtype, DIMS(width)}, error);
    for (int64_t i = 0; row && i < tensor_count(results[0]); i++) {
        memcpy(row->data, tensor_element(operands[0], i * width), (size_t)type_bytes(row->type));
        qsort_r(row->data, (size_t)width, sizeof(int32_t), compare_bits, &x.dtype);
        memcpy(tensor_element(results[0], i), tensor_element(row, width - node->attributes->count),
               sizeof(int32_t));
    }
    return row != NULL;
}

const Primitive prim_kth_largest = {NAMED(kth_largest), .class = CLASS_ROUTINE, .arity = 1,
                                    .cost = 10, .gradient = no_gradient};
