#include "common/primitives/top_k.h"

#include "common/primitives/describe.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

Ranked rank_element(DType dtype, const void *element, int64_t index) {
    Ranked entry = {.index = index};
    memcpy(&entry.bits, element, (size_t)dtype_bytes(dtype));
    Scalar value = scalar_load(dtype, element);
    if (dtype_is(dtype, KIND_FLOAT))
        entry.key = rank_of_real(value.real);
    else
        entry.key = dtype == DTYPE_U64 ? value.integer ^ INT64_MIN : value.integer;
    return entry;
}

Ranked rank_distinct(DType dtype, const void *element, int64_t index) {
    return (Ranked){.key = scalar_load(dtype, element).integer, .bits = index};
}

static int compare_ranked(const void *a, const void *b) {
    return ranked_before(b, a) - ranked_before(a, b);
}

int64_t sort_ranked(Ranked *entries, int64_t count) {
    qsort(entries, (size_t)count, sizeof(Ranked), compare_ranked);
    int64_t left = 0;
    for (int64_t i = 0; i < count; i++)
        if (left == 0 || !ranked_absorb(&entries[left - 1], &entries[i]))
            entries[left++] = entries[i];
    return left;
}

static bool infer_top_k(const Node *node, Type *results, Error *error) {
    Type x = operand_type(node, 0);
    int64_t count = node->attributes->count;
    if (x.shape.rank == 0 || x.shape.rank > MAX_LABELS - 2 || count < 0 ||
        count > x.shape.at[x.shape.rank - 1] || dtype_widened(x.dtype) != x.dtype)
        return refuse(node, error, "its rows do not have %" G_GINT64_FORMAT " elements", count);
    x.shape.at[x.shape.rank - 1] = count;
    results[0] = (Type){DTYPE_I64, dims_join(x.shape, DIMS(RANKED_FIELDS))};
    return true;
}

// The operand's axes have the first labels.
static void relate_top_k(const Node *node, DimRule *rule) {
    rule->extents = operand_type(node, 0).shape;
    int rank = rule->extents.rank;
    label_in_sequence(&rule->operands[0], rank);
    label_in_sequence(&rule->results[0], rank - 1);
    rule->results[0].at[rank - 1] = add_label(rule, node->attributes->count);
    rule->results[0].at[rank] = add_label(rule, RANKED_FIELDS);
    rule->indivisible = ~0U << rank;
    rule->combiners[0] = COMBINE_TOP_K;
}

static bool evaluate_top_k(const Node *node, const Tensor *const *operands, Tensor *const *results,
                           Error *error) {
    const Tensor *x = operands[0];
    int64_t width = x->type.shape.at[x->type.shape.rank - 1];
    int64_t count = node->attributes->count;
    g_autoptr(Arena) arena = arena_create();
    Tensor *sorted = tensor_create(arena, (Type){DTYPE_I64, DIMS(width, RANKED_FIELDS)}, error);
    for (int64_t row = 0; sorted && row * width < tensor_count(x); row++) {
        Ranked *entries = sorted->data;
        for (int64_t i = 0; i < width; i++)
            entries[i] = (node->primitive == &prim_top_k ? rank_element : rank_distinct)(
                x->type.dtype, tensor_element(x, row * width + i), i);
        int64_t found = sort_ranked(entries, width);
        Ranked *list = (Ranked *)results[0]->data + row * count;
        for (int64_t i = 0; i < count; i++)
            list[i] = i < found ? entries[i] : RANKED_NOTHING;
    }
    return sorted != NULL;
}

// One vectorised pass. Each row also has its floor to find, and scalar work for its list.
static double work_of_top_k(const Node *node) {
    Type x = operand_type(node, 0);
    double width = (double)x.shape.at[x.shape.rank - 1];
    double rows = (double)dims_product(dims_slice(x.shape, 0, x.shape.rank - 1));
    double count = (double)node->attributes->count;
    double each_entry = (dtype_bytes(x.dtype) == 4 ? 4000 : 8000) + 800 * log2(1 + count);
    return rows * (width / 2 + 14 * MIN(width, 4096) + each_entry * count);
}

const Primitive prim_top_k = {NAMED(top_k),       .class = CLASS_ROUTINE, .arity = 1,
                              .kinds = KIND_REAL, .work = work_of_top_k,  .gradient = no_gradient};

const Primitive prim_top_distinct = {.name = "top_distinct",
                                     .class = CLASS_ROUTINE,
                                     .arity = 1,
                                     .kinds = KIND_SIGNED,
                                     .work = work_of_top_k,
                                     .infer = infer_top_k,
                                     .relate = relate_top_k,
                                     .evaluate = evaluate_top_k,
                                     .gradient = no_gradient};
