// Helpers for the descriptors of primitives that are not elementwise.
#pragma once

#include "common/ir/dim_rule.h"
#include "common/kernel/elements.h"
#include "common/primitives/elementwise.h"

// Fails with "PRIMITIVE of OPERAND TYPES: " and the problem.
bool refuse(const Node *node, Error *error, const char *format, ...) PRINTF_LIKE(3);

// Whether the axes are ascending and all below `rank`.
bool axes_ascend(Dims axes, int rank);

// Whether the list has `rank` entries, all from `least` up to a size that cannot overflow.
bool dims_within(Dims dims, int rank, int64_t least);

// How many windows fit along an axis, or -1 on overflow.
int64_t count_windows(int64_t extent, int64_t window, int64_t stride, int64_t dilation);

// Refuses what cannot be accumulated: a combiner that does not suit operand 0, or 16-bit floats.
bool check_combiner(const Node *node, Combiner combiner, Error *error);

// Runs the statement that follows for each index of a shape, in row-major order.
#define FOR_EACH_INDEX(index, shape)                                                               \
    for (Dims index = dims_filled((shape).rank, 0), *more = dims_product(shape) ? &(index) : NULL; \
         more; more = dims_advance(&(index), &(shape)) ? more : NULL)

// Where an element of a movement's result comes from.
typedef const void *(*Locate)(const Node *node, const Tensor *const *operands, const Dims *index);

const void *element_at(const Tensor *tensor, const Dims *index);
bool evaluate_by_locating(Locate locate, const Node *node, const Tensor *const *operands,
                          Tensor *result);

// Defines evaluate_PRIMITIVE from locate_PRIMITIVE.
#define EVALUATE_BY_LOCATING(primitive)                                                            \
    static bool evaluate_##primitive(const Node *node, const Tensor *const *operands,              \
                                     Tensor *const *results, Error *error G_GNUC_UNUSED) {         \
        return evaluate_by_locating(locate_##primitive, node, operands, results[0]);               \
    }

// The fields that are named after the primitive.
#define NAMED(primitive)                                                                           \
    .name = #primitive, .infer = infer_##primitive, .relate = relate_##primitive,                  \
    .evaluate = evaluate_##primitive
