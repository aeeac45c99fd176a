// Cholesky's factor, and triangular systems. Plain evaluation works in double precision.
#include "common/primitives/describe.h"

#include <math.h>

static bool check_square(const Node *node, Error *error) {
    Type x = operand_type(node, 0);
    return (x.shape.rank == 3 && x.shape.at[1] == x.shape.at[2] && dtype_bytes(x.dtype) >= 4) ||
           refuse(node, error, "it takes a batch of square matrices of float32 or float64");
}

static void set_real(Tensor *x, int64_t at, double value) {
    tensor_set(x, at, scalar_convert(DTYPE_F64, x->type.dtype, (Scalar){.real = value}));
}

static bool infer_cholesky(const Node *node, Type *results, Error *error) {
    results[0] = operand_type(node, 0);
    return check_square(node, error);
}

static void relate_cholesky(const Node *node, DimRule *rule) {
    label_elementwise(node, rule);
    rule->indivisible = ~1U;
}

static bool evaluate_cholesky(const Node *node G_GNUC_UNUSED, const Tensor *const *operands,
                              Tensor *const *results, Error *error G_GNUC_UNUSED) {
    Tensor *factor = results[0];
    int64_t n = factor->type.shape.at[1];
    for (int64_t base = 0; base < tensor_count(factor); base += n * n) {
        for (int64_t i = 0; i < n; i++) {
            for (int64_t j = 0; j <= i; j++) {
                int64_t own = base + i * n, other = base + j * n;
                double rest = tensor_get_real(operands[0], own + j);
                for (int64_t k = 0; k < j; k++)
                    rest -= tensor_get_real(factor, own + k) * tensor_get_real(factor, other + k);
                double root = rest > 0 ? sqrt(rest) : NAN;
                set_real(factor, own + j, j < i ? rest / tensor_get_real(factor, other + j) : root);
            }
        }
        for (int64_t i = 0; isnan(tensor_get_real(factor, base + n * n - 1)) && i < n; i++)
            for (int64_t j = 0; j <= i; j++)
                set_real(factor, base + i * n + j, NAN);
    }
    return true;
}

// A small matrix takes longer than its arithmetic.
static double work_of_cholesky(const Node *node) {
    Dims shape = operand_type(node, 0).shape;
    return (double)dims_product(shape) * ((double)shape.at[1] / 8 + 20);
}

const Primitive prim_cholesky = {
    NAMED(cholesky),     .class = CLASS_ROUTINE,   .arity = 1,
    .kinds = KIND_FLOAT, .work = work_of_cholesky, .gradient = no_gradient};

static int unknowns_axis(const Node *node) {
    return node->attributes->transpose_b ? 2 : 1;
}

static bool infer_lower_solve(const Node *node, Type *results, Error *error) {
    Type lower = operand_type(node, 0), right = results[0] = operand_type(node, 1);
    if (!check_square(node, error))
        return false;
    return (right.dtype == lower.dtype && right.shape.rank == 3 &&
            right.shape.at[0] == lower.shape.at[0] &&
            right.shape.at[unknowns_axis(node)] == lower.shape.at[1]) ||
           refuse(node, error, "the right side does not fit");
}

static void relate_lower_solve(const Node *node, DimRule *rule) {
    label_result_axes(node, rule);
    rule->operands[0].at[0] = 0;
    rule->operands[1] = rule->results[0];
    rule->indivisible = 1U << unknowns_axis(node);
}

static bool evaluate_lower_solve(const Node *node, const Tensor *const *operands,
                                 Tensor *const *results, Error *error G_GNUC_UNUSED) {
    Tensor *x = results[0];
    Dims shape = x->type.shape;
    int axis = unknowns_axis(node);
    int64_t n = shape.at[axis], stride = dims_strides(shape).at[axis];
    FOR_EACH_INDEX (index, shape) {
        int64_t at = dims_offset(shape, &index), i = index.at[axis],
                row = (index.at[0] * n + i) * n;
        double rest = tensor_get_real(operands[1], at);
        for (int64_t k = 0; k < i; k++)
            rest -=
                tensor_get_real(operands[0], row + k) * tensor_get_real(x, at - (i - k) * stride);
        set_real(x, at, rest / tensor_get_real(operands[0], row + i));
    }
    return true;
}

static double work_of_lower_solve(const Node *node) {
    return (double)dims_product(operand_type(node, 1).shape) *
           ((double)operand_type(node, 0).shape.at[1] / 3 + 10);
}

const Primitive prim_lower_solve = {
    NAMED(lower_solve),  .class = CLASS_ROUTINE,      .arity = 2,
    .kinds = KIND_FLOAT, .work = work_of_lower_solve, .gradient = no_gradient};
