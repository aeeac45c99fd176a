// expand_complex, against the C library's complex arithmetic.
#include "common/primitives/primitives.h"
#include "master/optimise/optimise.h"
#include "tests/unit/support/passes.h"
#include "tests/unit/support/suite.h"

#include <complex.h>
#include <float.h>
#include <math.h>

typedef double complex Complex;

// Unlike re + im * I, it keeps infinities and the signs of zeros.
#define PAIR(re, im) __builtin_complex((double)(re), (double)(im))

enum {
    COUNT = 5
};

// Evaluates %y, a complex128 tensor, from the vectors %a and %b.
static void assert_gives(const char *lines, const Complex *a, const Complex *b,
                         const Complex *expected) {
    g_autoptr(Program) program = parse_lines(
        "%a = input feed \"a\" : complex128[5]; %b = input feed \"b\" : complex128[5]", lines);
    Error error;
    ASSERT_OK(expand_complex(program, &error), error);
    for (int i = 0; i < program->main->nodes.count; i++) {
        const Node *node = program->main->nodes.at[i];
        for (int j = 0; node->primitive != &prim_reinterpret && j < node->results.count; j++)
            ck_assert(!dtype_is(node->results.at[j]->type.dtype, KIND_COMPLEX));
    }
    Type type = {DTYPE_C128, DIMS(COUNT)};
    Tensor tensors[] = {{type, (void *)a}, {type, (void *)b}};
    Bindings inputs = {0};
    bind_input(program->arena, &inputs, "a", &tensors[0]);
    bind_input(program->arena, &inputs, "b", &tensors[1]);
    Tensors outputs;
    ASSERT_OK(evaluate_program(program->arena, program, &inputs, &outputs, &error), error);
    ck_assert_int_eq(outputs.at[0]->type.dtype, DTYPE_C128);
    const Complex *y = outputs.at[0]->data;
    for (int64_t i = 0; i < tensor_count(outputs.at[0]); i++) {
        double size = fmax(fabs(creal(expected[i])), fabs(cimag(expected[i])));
        bool close = isfinite(size) && cabs(y[i] - expected[i]) <= 8 * DBL_EPSILON * size;
        ck_assert_msg(y[i] == expected[i] || close, "%s: element %d is %g%+gi, not %g%+gi", lines,
                      (int)i, creal(y[i]), cimag(y[i]), creal(expected[i]), cimag(expected[i]));
    }
}

static const Complex A[COUNT] = {1 + 2 * I, -3 + 0.5 * I, 2 * I, -4, 0.25 - 7 * I};
static const Complex B[COUNT] = {2 - I, 0.5 + 3 * I, -1, 6 * I, -2 - 2 * I};

#define ASSERT_EACH(lines, a, b, expression)                                                       \
    do {                                                                                           \
        Complex expected[COUNT];                                                                   \
        for (int i = 0; i < COUNT; i++)                                                            \
            expected[i] = (expression);                                                            \
        assert_gives(lines, a, b, expected);                                                       \
    } while (0)

#define AS_COMPLEX "; %y = convert %r dtype=complex128"

START_TEST(elementwise_arithmetic) {
    ASSERT_EACH("%y = subtract %a %b", A, B, A[i] - B[i]);
    ASSERT_EACH("%y = multiply %a %b", A, B, A[i] * B[i]);
    ASSERT_EACH("%y = divide %a %b", A, B, A[i] / B[i]);
    ASSERT_EACH("%y = sqrt %a", A, B, csqrt(A[i]));
    ASSERT_EACH("%r = abs %a" AS_COMPLEX, A, B, cabs(A[i]));
    ASSERT_EACH("%r = convert %a dtype=int32" AS_COMPLEX, A, B, (int)creal(A[i]));
    ASSERT_EACH("%r = convert %a dtype=bool" AS_COMPLEX, A, B, 1);
    const Complex near[COUNT] = {A[0], conj(A[1]), 1 + A[2], A[3], 0};
    ASSERT_EACH("%r = equal %a %b" AS_COMPLEX, A, near, A[i] == near[i]);
    ASSERT_EACH("%r = not_equal %a %b" AS_COMPLEX, A, near, A[i] != near[i]);
}
END_TEST

START_TEST(extremes_neither_overflow_nor_vanish) {
    const Complex a[COUNT] = {PAIR(1e308, 1e308), PAIR(3e-300, -4e-300), PAIR(-4, -0.0), 0,
                              PAIR(-1e200, 1)};
    const Complex b[COUNT] = {PAIR(1e308, -1e308), PAIR(1e-300, 2e-300), PAIR(1e-200, 1e200), 5,
                              PAIR(1e200, 1e200)};
    ASSERT_EACH("%y = divide %a %b", a, b, (long double complex)a[i] / b[i]);
    ASSERT_EACH("%r = abs %a" AS_COMPLEX, a, b, cabs(a[i]));
    ASSERT_EACH("%y = sqrt %a", a, b, csqrt(a[i]));
    const Complex infinite[COUNT] = {PAIR(NAN, INFINITY), PAIR(1, -INFINITY), PAIR(-INFINITY, 1),
                                     PAIR(INFINITY, 1), PAIR(INFINITY, INFINITY)};
    ASSERT_EACH("%r = abs %a" AS_COMPLEX, infinite, b, INFINITY);
    ASSERT_EACH("%y = sqrt %a", infinite, b, csqrt(infinite[i]));
}
END_TEST

static Complex product_of(int first, int end) {
    Complex product = 1;
    for (int i = first; i < end; i++)
        product *= A[i];
    return product;
}

START_TEST(accumulations_and_products) {
    ASSERT_EACH("%y = reduce %a axes=[0] combiner=sum", A, B, A[0] + A[1] + A[2] + A[3] + A[4]);
    ASSERT_EACH("%y = reduce %a axes=[0] combiner=product", A, B, product_of(0, COUNT));
    ASSERT_EACH("%y = scan %a combiner=product", A, B, product_of(0, i + 1));
    ASSERT_EACH("%y = scan %a combiner=product reverse", A, B, product_of(i, COUNT));
    ASSERT_EACH("%i = constant tensor=int32[5]{1,1,1,3,9}; %y = scatter %a %i %b combiner=product",
                A, B,
                B[i] * (i == 1   ? product_of(0, 3)
                        : i == 3 ? A[3]
                                 : 1));
    ASSERT_EACH("%i = constant tensor=int32[5]{4,3,2,1,0}; %y = gather %a %i", A, B, A[4 - i]);
    ASSERT_EACH("%p = reshape %a shape=[5,1]; %q = reshape %b shape=[5,1];"
                "%y = dot %p %q transpose_a",
                A, B, A[0] * B[0] + A[1] * B[1] + A[2] * B[2] + A[3] * B[3] + A[4] * B[4]);
    ASSERT_EACH("%p = reshape %a shape=[1,5,1]; %w = constant tensor=complex128[2,1,1]{1,2,0,-1};"
                "%y = convolution %p %w strides=[1] dilations=[1] low=[0] high=[1]",
                A, B, A[i] * (1 + 2 * I) - (i < 4 ? A[i + 1] * I : 0));
}
END_TEST

START_TEST(regions_and_bytes) {
    ASSERT_EACH("%go = constant tensor=bool[]{1}; %y %last = while %go %a %go %b {;"
                "%z = parameter : complex128[5]; %again = parameter : bool[];"
                "%w = parameter : complex128[5]; %p = multiply %z %w; %no = bit_not %again;"
                "return %again %p %no; }",
                A, B, A[i] * B[i] * B[i]);
    ASSERT_EACH(
        "%n = constant tensor=int32[]{0}; %y = case %n %a {; %z = parameter : complex128[5];"
        "%m = negate %z; return %m; }",
        A, B, -A[i]);
    ASSERT_EACH(
        "%m = negate %a; %c = reinterpret %m dtype=complex64; %u = reinterpret %c dtype=uint8;"
        "%v = reshape %u shape=[5,16]; %y = reinterpret %v dtype=complex128",
        A, B, -A[i]);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, elementwise_arithmetic);
    tcase_add_test(tests, extremes_neither_overflow_nor_vanish);
    tcase_add_test(tests, accumulations_and_products);
    tcase_add_test(tests, regions_and_bytes);
}
