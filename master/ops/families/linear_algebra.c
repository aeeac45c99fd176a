// Factors, solutions and determinants of batches of matrices.
#include "common/ir/functions.h"
#include "common/ir/marks.h"
#include "common/ir/matrices.h"
#include "master/ops/linear/linear.h"
#include "master/ops/maths.h"

#include <math.h>

static Dims batch_of(const Value *x) {
    return dims_slice(shape_of(x), 0, rank_of(x) - 2);
}

static bool is_empty(const Value *x) {
    return dims_product(shape_of(x)) == 0;
}

// An input, broadcast to `batch`, as [batch, rows, columns] in the dtype of its arithmetic.
static Value *input_in_batch(Op *op, int input, Dims batch) {
    Builder *b = op->b;
    op_require_rank(op, input, 2, MAX_RANK);
    op_require_alike(op, 0, input + 1, KIND_INEXACT);
    Value *x = build_widened(b, op_input(op, input));
    Dims matrix = DIMS(extent_of(x, -2), extent_of(x, -1));
    x = build_broadcast_to(b, x, dims_join(batch, matrix));
    return b->failed ? x : build_reshape(b, x, dims_join(DIMS(dims_product(batch)), matrix));
}

static Value *input_matrices(Op *op) {
    return input_in_batch(op, 0, batch_of(op_input(op, 0)));
}

static Value *square(Op *op, Value *x) {
    op_require(op, extent_of(x, 1) == extent_of(x, 2), "the matrices must be square");
    return x;
}

static Value *adjoint_if_asked(Op *op, Value *x) {
    return op_flag(op, "adjoint") ? build_adjoint(op->b, x) : x;
}

static Value *input_right_side(Op *op, const Value *matrices, Dims batch) {
    Value *right = input_in_batch(op, 1, batch);
    op_require(op, extent_of(right, 1) == extent_of(matrices, 1),
               "'rhs' must have as many rows as 'matrix'");
    return right;
}

static Value *input_unbroadcast_side(Op *op, const Value *matrices) {
    Dims batch = batch_of(op_input(op, 0));
    op_require(op, dims_equal(batch, batch_of(op_input(op, 1))), "the batch axes must be the same");
    return input_right_side(op, matrices, batch);
}

// With `batch` in place of its first axis, and in input 0's dtype if it is not an index.
static Value *result_in_batch(Op *op, Value *x, Dims batch) {
    DType given = dtype_of(op_input(op, 0));
    x = dtype_of(x) == dtype_widened(given) ? build_convert(op->b, x, given) : x;
    return build_reshape(op->b, x, dims_join(batch, dims_slice(shape_of(x), 1, MAX_RANK)));
}

static Value *result(Op *op, Value *x) {
    return result_in_batch(op, x, batch_of(op_input(op, 0)));
}

static Value *real_diagonal(Builder *b, Value *x) {
    return build_real_if_complex(b, build_diagonal(b, x));
}

// A matrix that is not positive definite gives NaN throughout its lower triangle.
static Value *lower_cholesky(Op *op) {
    Builder *b = op->b;
    Value *x = square(op, input_matrices(op));
    return result(op, b->failed || is_empty(x) ? x : build_cholesky(b, x));
}

static Value *lower_triangular_solve(Op *op) {
    Builder *b = op->b;
    Dims batch = dims_broadcast(batch_of(op_input(op, 0)), batch_of(op_input(op, 1)));
    Value *triangle = adjoint_if_asked(op, square(op, input_in_batch(op, 0, batch)));
    Value *x = input_right_side(op, triangle, batch);
    bool is_lower = op_flag(op, "lower") != op_flag(op, "adjoint");
    if (!b->failed && !is_empty(x))
        x = (is_lower ? build_lower_solve : build_upper_solve)(b, triangle, x);
    return result_in_batch(op, x, batch);
}

static Lu factors_of(Builder *b, Value *x) {
    if (!b->failed && !is_empty(x))
        return build_lu(b, x);
    return (Lu){x, build_full(b, (Type){DTYPE_I64, dims_slice(shape_of(x), 0, 2)}, 0),
                build_full(b, (Type){dtype_of(x), DIMS(extent_of(x, 0))}, 1)};
}

static Lu invertible_factors(Builder *b, Value *x) {
    Lu lu = factors_of(b, x);
    build_assert(b, build_not(b, build_is(b, build_diagonal(b, lu.factors), 0)),
                 "the matrix is not invertible");
    return lu;
}

static Value *through_solve(Builder *b, const Node *mark, int operand, Value *dy);
static const Primitive solve_mark = MARK(through_solve);

static Value *solved(Builder *b, Value *x, Lu factors, Value *right) {
    return build_mark(b, &solve_mark, NULL, VALUES(build_lu_solve(b, factors, right), x, right));
}

static Value *solved_transposed(Builder *b, Value *x, Value *right) {
    x = build_adjoint(b, x);
    return solved(b, x, build_lu(b, x), right);
}

static Value *through_solve(Builder *b, const Node *mark, int operand, Value *dy) {
    Value *of_right = solved_transposed(b, mark->operands.at[1], dy);
    if (operand == 2)
        return of_right;
    return build_negate(b, build_dot(b, of_right, node_result(mark), false, true));
}

static Value *solution(Op *op, Value *x, Value *right) {
    Builder *b = op->b;
    if (b->failed || is_empty(right))
        return result(op, right);
    x = adjoint_if_asked(op, x);
    return result(op, solved(b, x, invertible_factors(b, x), right));
}

static Value *lower_solve(Op *op) {
    Value *x = square(op, input_matrices(op));
    return solution(op, x, input_unbroadcast_side(op, x));
}

static Value *lower_inverse(Op *op) {
    Value *x = square(op, input_matrices(op));
    Value *identity = build_identity_matrix(op->b, dtype_of(x), extent_of(x, 1), extent_of(x, 1));
    return solution(op, x, build_broadcast_to(op->b, identity, shape_of(x)));
}

static Value *lower_lu(Op *op) {
    Lu lu = invertible_factors(op->b, square(op, input_matrices(op)));
    op_output(op, result(op, lu.factors));
    op_output(op, result(op, build_convert(op->b, lu.order, op_dtype(op, "output_idx_type"))));
    return NULL;
}

// The inverse, transposed.
static Value *through_log_determinant(Builder *b, const Node *mark, int operand, Value *dy) {
    Value *x = mark->operands.at[operand];
    Value *scale = build_broadcast(b, build_convert(b, dy, dtype_of(x)), shape_of(x), DIMS(0));
    return solved_transposed(b, x, build_band(b, scale, 0, 0));
}

static const Primitive log_determinant_mark = MARK(through_log_determinant);

// By way of the logarithm, in float64, so that no partial product overflows.
static Value *lower_determinant(Op *op) {
    Builder *b = op->b;
    Value *x = square(op, input_matrices(op));
    Lu lu = factors_of(b, x);
    Value *diagonal = build_diagonal(b, lu.factors);
    DType dtype = dtype_of(diagonal);
    Value *sign = build_multiply(
        b, lu.sign, build_reduce(b, build_sign(b, diagonal), DIMS(1), COMBINE_PRODUCT));
    Value *sizes = build_convert(b, build_magnitude(b, diagonal), DTYPE_F64);
    Value *logarithm = build_sum(b, build_unary(b, &prim_log, sizes), DIMS(1));
    logarithm = build_mark(b, &log_determinant_mark, NULL, VALUES(logarithm, x));
    if (op_output_count(op) == 1)
        return result(
            op,
            build_multiply(b, sign, build_convert(b, build_unary(b, &prim_exp, logarithm), dtype)));
    op_output(op, result(op, sign));
    op_output(op, result(op, build_convert(b, logarithm, dtype)));
    return NULL;
}

static Value *lower_qr(Op *op) {
    Value *x = input_matrices(op);
    int64_t rows = extent_of(x, 1);
    Qr qr = build_qr(op->b, x, op_flag(op, "full_matrices") ? rows : MIN(rows, extent_of(x, 2)));
    op_output(op, result(op, qr.q));
    op_output(op, result(op, qr.r));
    return NULL;
}

static void output_if(Op *op, const char *flag, Value *x) {
    Type nothing = {dtype_of(op_input(op, 0)), DIMS(0)};
    op_output(op, op_flag(op, flag) ? result(op, x) : build_full(op->b, nothing, 0));
}

static Value *lower_svd(Op *op) {
    bool full = op_flag(op, "full_matrices");
    Value *x = input_matrices(op);
    if (op->b->failed)
        return NULL;
    Svd svd = build_differentiable_svd(op->b, x, full);
    op_output(op, result(op, build_convert(op->b, svd.values, dtype_of(x))));
    output_if(op, "compute_uv", svd.u);
    output_if(op, "compute_uv", svd.v);
    return NULL;
}

// Only the lower triangle is read.
static Value *lower_eigenvalues(Op *op) {
    Builder *b = op->b;
    Value *x = square(op, input_matrices(op));
    Value *below = build_band(b, x, INT64_MIN, -1);
    Value *diagonal =
        build_convert(b, build_real_if_complex(b, build_band(b, x, 0, 0)), dtype_of(x));
    Spectrum spectrum = build_differentiable_spectrum(
        b, build_add(b, build_add(b, below, build_adjoint(b, below)), diagonal));
    op_output(op, result(op, build_convert(b, spectrum.values, dtype_of(x))));
    output_if(op, "compute_v", spectrum.vectors);
    return NULL;
}

static Value *product(Builder *b, Value *x, Value *y) {
    return build_dot(b, x, y, false, false);
}

// X such that (x x* + regulariser I) X = right.
static Value *solve_normal_equations(Op *op, Value *x, Value *right) {
    Builder *b = op->b;
    Value *gram = product(b, x, build_adjoint(b, x));
    Value *ridge = build_broadcast_like(b, build_convert(b, op_input(op, 2), dtype_of(x)), gram);
    Value *lower = build_cholesky(b, build_add(b, gram, build_band(b, ridge, 0, 0)));
    build_assert(b, build_above(b, real_diagonal(b, lower), 0),
                 "the matrix lacks full rank; raise 'l2_regularizer', or turn 'fast' off");
    return build_upper_solve(b, build_adjoint(b, lower), build_lower_solve(b, lower, right));
}

// Singular values that are lost in the largest's rounding count as zero.
static Value *shortest_solution(Builder *b, Value *x, Value *right) {
    Svd svd = build_differentiable_svd(b, x, false);
    double noise =
        ldexp((double)extent_of(svd.values, 1), -float_fraction_bits(dtype_of(svd.values)));
    Value *bound = build_times(b, build_slice_axis(b, svd.values, 1, 0, 1), noise);
    Value *weights = build_override(b, build_less_equal(b, svd.values, bound), 0,
                                    build_reciprocal(b, svd.values));
    weights = build_insert_axis(b, build_convert(b, weights, dtype_of(x)), 2);
    return product(b, svd.v,
                   build_multiply(b, weights, product(b, build_adjoint(b, svd.u), right)));
}

static Value *lower_least_squares(Op *op) {
    Builder *b = op->b;
    Value *x = input_matrices(op), *right = input_unbroadcast_side(op, x),
          *adjoint = build_adjoint(b, x);
    op_require_rank(op, 2, 0, 0);
    if (b->failed || is_empty(x) || is_empty(right))
        return result(op, product(b, adjoint, right));
    if (!op_flag(op, "fast"))
        return result(op, shortest_solution(b, x, right));
    if (extent_of(x, 1) >= extent_of(x, 2))
        return result(op, solve_normal_equations(op, adjoint, product(b, adjoint, right)));
    return result(op, product(b, adjoint, solve_normal_equations(op, x, right)));
}

const OpSpec linear_algebra_ops[] = {
    {"Cholesky", "input", "output", "", lower_cholesky},
    {"LogMatrixDeterminant", "input", "sign log_abs_determinant", "", lower_determinant},
    {"Lu", "input", "lu p", "output_idx_type=int32", lower_lu},
    {"MatrixDeterminant", "input", "output", "", lower_determinant},
    {"MatrixInverse", "input", "output", "adjoint=false", lower_inverse},
    {"MatrixSolve", "matrix rhs", "output", "adjoint=false", lower_solve},
    {"MatrixSolveLs", "matrix rhs l2_regularizer", "output", "fast=true", lower_least_squares},
    {"MatrixTriangularSolve", "matrix rhs", "output", "lower=true adjoint=false",
     lower_triangular_solve},
    {"Qr", "input", "q r", "full_matrices=false", lower_qr},
    {"SelfAdjointEigV2", "input", "e v", "compute_v=true", lower_eigenvalues},
    {"Svd", "input", "s u v", "compute_uv=true full_matrices=false", lower_svd},
    {NULL},
};
