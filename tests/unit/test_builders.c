// The builders beyond compose.h, by plain evaluation, against values worked out by hand.
#include "common/ir/evaluate.h"
#include "common/ir/functions.h"
#include "common/ir/loops.h"
#include "common/ir/matrices.h"
#include "common/ir/reducers.h"
#include "tests/unit/support/programs.h"
#include "tests/unit/support/suite.h"

#include <math.h>

static Program *program;
static Error error;
static Builder builder;
static Builder *const b = &builder;

static void start(void) {
    program = program_create();
    builder = builder_for(program, program->main, &error);
}

static void finish(void) {
    program_free(program);
}

static Tensor *tensor_of(Type type, const double *values, size_t count) {
    Tensor *tensor = tensor_create(program->arena, type, &error);
    ck_assert_int_eq(tensor_count(tensor), count);
    for (size_t i = 0; i < count; i++)
        tensor_set(tensor, (int64_t)i, scalar_convert(DTYPE_F64, type.dtype, (Scalar){values[i]}));
    return tensor;
}

static void expect(Value *value, const Tensor *expected) {
    ASSERT_OK(!b->failed, error);
    Region region = {.nodes = program->main->nodes, .results = {&value, 1}};
    const Tensor *actual;
    ASSERT_OK(evaluate_region(program->arena, &region, NULL, &actual, &error), error);
    ck_assert(type_equal(actual->type, expected->type));
    ASSERT_OK(tensors_agree(actual, expected, 0, &error), error);
}

#define TENSOR(dtype, shape, ...)                                                                  \
    tensor_of((Type){dtype, shape}, (double[]){__VA_ARGS__},                                       \
              G_N_ELEMENTS(((double[]){__VA_ARGS__})))
#define GIVEN(...) build_constant(b, TENSOR(__VA_ARGS__))

START_TEST(parts_of_matrices) {
    expect(build_identity_matrix(b, DTYPE_U8, 2, 3),
           TENSOR(DTYPE_U8, DIMS(2, 3), 1, 0, 0, 0, 1, 0));
    Value *x = GIVEN(DTYPE_F32, DIMS(2, 2, 3), 1, 2, NAN, 4, 5, 6, 7, 8, 9, NAN, 11, 12);
    expect(build_diagonal(b, x), TENSOR(DTYPE_F32, DIMS(2, 2), 1, 5, 7, 11));
    expect(build_lower_triangle(b, x),
           TENSOR(DTYPE_F32, DIMS(2, 2, 3), 1, 0, 0, 4, 5, 0, 7, 0, 0, NAN, 11, 0));
    expect(build_upper_triangle(b, x),
           TENSOR(DTYPE_F32, DIMS(2, 2, 3), 1, 2, NAN, 0, 5, 6, 7, 8, 9, 0, 11, 12));
    build_diagonal(b, GIVEN(DTYPE_F32, DIMS(1), 1));
    ASSERT_FAILS(!b->failed, error, "float32[1] is not a matrix");
}
END_TEST

START_TEST(elementwise_functions) {
    Value *x = GIVEN(DTYPE_F64, DIMS(4), -2, 0, 3, NAN);
    expect(build_polynomial(b, x, (double[]){2, -1, 5}, 3),
           TENSOR(DTYPE_F64, DIMS(4), 15, 5, 20, NAN));
    expect(build_polynomial(b, x, NULL, 0), TENSOR(DTYPE_F64, DIMS(4), 0, 0, 0, 0));
    expect(build_sign(b, x), TENSOR(DTYPE_F64, DIMS(4), -1, 0, 1, NAN));
    Value *n = GIVEN(DTYPE_I64, DIMS(4), -0x1p63, 0, 1, 0x1p40);
    expect(build_sign(b, n), TENSOR(DTYPE_I64, DIMS(4), -1, 0, 1, 1));
    expect(build_leading_zeros(b, n), TENSOR(DTYPE_I64, DIMS(4), 0, 64, 63, 23));
    expect(build_any(b, n), TENSOR(DTYPE_BOOL, NO_DIMS, 1));
    expect(build_any(b, GIVEN(DTYPE_F32, DIMS(1, 2), 0, -0.0)), TENSOR(DTYPE_BOOL, NO_DIMS, 0));
}
END_TEST

static Value *exclusive_or(Builder *inner, Value *x, Value *y, void *context G_GNUC_UNUSED) {
    return build_binary(inner, &prim_bit_xor, x, y);
}

START_TEST(reductions_and_scans) {
    Value *x = GIVEN(DTYPE_I16, DIMS(2, 3), 7, 13, 21, -1, 6, 12);
    expect(build_reduce_with(b, x, DIMS(1), reducer_and(b, DTYPE_I16)),
           TENSOR(DTYPE_I16, DIMS(2), 5, 4));
    expect(build_reduce_with(b, x, DIMS(0), reducer_or(b, DTYPE_I16)),
           TENSOR(DTYPE_I16, DIMS(3), -1, 15, 29));
    expect(
        build_reduce_with(b, build_slice_axis(b, x, 1, 0, 0), DIMS(1), reducer_and(b, DTYPE_I16)),
        TENSOR(DTYPE_I16, DIMS(2), -1, -1));
    Reducer parity = {.formula = exclusive_or, .identity = build_integer(b, DTYPE_I16, 0)};
    expect(build_reduce_with(b, x, DIMS(1, 0), parity), TENSOR(DTYPE_I16, NO_DIMS, -22));
    expect(build_scan_with(b, x, 1, parity, false),
           TENSOR(DTYPE_I16, DIMS(2, 3), 7, 10, 31, -1, -7, -11));
    expect(build_scan_with(b, x, 1, parity, true),
           TENSOR(DTYPE_I16, DIMS(2, 3), 31, 24, 21, -11, 10, 12));
    build_reduce_with(b, x, DIMS(2), parity);
    ASSERT_FAILS(!b->failed, error, "has no axis 2");
}
END_TEST

START_TEST(windows) {
    Value *x = GIVEN(DTYPE_I32, DIMS(2, 4), 1, 6, 6, 2, -4, -3, -8, -1);
    Window w = {DIMS(1, 3), DIMS(1, 2), DIMS(0, 1), DIMS(0, 0)};
    expect(build_reduce_window(b, x, &w, (Reducer){COMBINE_PRODUCT}),
           TENSOR(DTYPE_I32, DIMS(2, 2), 6, 72, 12, -24));
    expect(build_reduce_window(b, x, &w, reducer_or(b, DTYPE_I32)),
           TENSOR(DTYPE_I32, DIMS(2, 2), 7, 6, -3, -1));
    Value *source = GIVEN(DTYPE_F32, DIMS(2, 2), 1, 2, 4, 8);
    expect(build_select_and_scatter(b, x, source, &w),
           TENSOR(DTYPE_F32, DIMS(2, 4), 0, 3, 0, 0, 0, 4, 0, 8));

    // Padding ties with the lowest value, and is still not chosen.
    Window pair = {DIMS(2), DIMS(1), DIMS(1), DIMS(0)};
    expect(build_select_and_scatter(b, GIVEN(DTYPE_F32, DIMS(2), -INFINITY, NAN),
                                    GIVEN(DTYPE_F32, DIMS(2), 1, 2), &pair),
           TENSOR(DTYPE_F32, DIMS(2), 1, 2));
}
END_TEST

static void append_digit(Builder *inner, Value *counter, Value **state) {
    state[0] = build_add(inner, build_multiply(inner, state[0], state[1]), counter);
}

START_TEST(counted_loops) {
    Value *state[] = {build_integer(b, DTYPE_I64, 9), build_integer(b, DTYPE_I64, 10)};
    build_repetition(b, 0, append_digit, (Values){state, 2}, 1);
    build_repetition(b, 4, append_digit, (Values){state, 2}, 1);
    expect(state[0], TENSOR(DTYPE_I64, NO_DIMS, 90123));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, start, finish);
    tcase_add_test(tests, parts_of_matrices);
    tcase_add_test(tests, elementwise_functions);
    tcase_add_test(tests, reductions_and_scans);
    tcase_add_test(tests, windows);
    tcase_add_test(tests, counted_loops);
}
