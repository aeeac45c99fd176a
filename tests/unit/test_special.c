// The expansions of the special functions, against the C library in long double.
// SHOAL_POINTS sets the number of random arguments, and prints the worst errors.
#include "common/kernel/terms.h"
#include "tests/unit/support/suite.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static long double sigmoid(long double x) {
    return 1 / (1 + expl(-x));
}

static long double softplus(long double x) {
    return x > 100 ? x : log1pl(expl(x));
}

typedef struct {
    const Primitive *primitive;
    double limits[2];                  // in ULP, for float32 and float64
    long double (*unary)(long double); // with neither, the primitive's plain evaluation serves
    long double (*binary)(long double, long double);
    bool reflected; // has roots at negative arguments, where the error is taken relative to 2
    float hardest;  // of all float32 arguments whose size is between 2^-14 and 128
} Function;

static const Function functions[] = {
    {&prim_exp, {1, 1}, expl, .hardest = -5.848642F},
    {&prim_expm1, {2, 2}, expm1l, .hardest = 16.63553F},
    {&prim_log, {2, 2}, logl, .hardest = 0.784779F},
    {&prim_log1p, {2, 2}, log1pl, .hardest = 0.41447327F},
    {&prim_tanh, {2, 2}, tanhl, .hardest = 0.63000596F},
    {&prim_sigmoid, {2, 2}, sigmoid, .hardest = -1.0993261F},
    {&prim_softplus, {2, 2}, softplus, .hardest = 0.03216794F},
    {&prim_erf, {2, 2}, erfl, .hardest = 0.9662357F},
    {&prim_erfc, {2, 3}, erfcl, .hardest = 4.5571823F},
    {&prim_erfinv, {2, 3}, .hardest = 0.035022393F},
    {&prim_sin, {2, 2}, sinl},
    {&prim_cos, {2, 2}, cosl},
    {&prim_pow, {1, 1}, .binary = powl},
    {&prim_atan2, {3, 3}, .binary = atan2l},
    {&prim_lgamma, {8, 8}, lgammal, .reflected = true},
    {&prim_digamma, {16, 16}, .reflected = true},
};

// One function in one dtype, as a list of terms that can be run again and again.
typedef struct {
    const Function *function;
    DType dtype;
    Kernel *kernel;
    const Term *result;
    Scalar *values; // by term id
} Expansion;

static Expansion expand(Arena *arena, const Function *function, DType dtype) {
    Kernel *k = kernel_create(arena);
    const Term *operands[] = {term_load(k, dtype, 0, affine_loop(0), NULL),
                              term_load(k, dtype, 1, affine_loop(0), NULL)};
    const Term *result = term_apply(k, function->primitive, operands);
    return (Expansion){function, dtype, k, result, ARENA_ARRAY(arena, Scalar, k->terms.count)};
}

static Expansion expand_case(Arena *arena, int number) {
    return expand(arena, &functions[number / 2], number % 2 ? DTYPE_F64 : DTYPE_F32);
}

static Scalar apply(const Term *term, const Scalar *values) {
    Scalar operands[3] = {0};
    DType last = DTYPE_NONE;
    for (int i = 0; i < term->primitive->arity; i++) {
        operands[i] = values[term->operands[i]->id];
        last = term->operands[i]->dtype;
    }
    if (term->primitive == &prim_convert)
        return scalar_convert(last, term->dtype, operands[0]);
    if (term->primitive != &prim_bitcast)
        return term->primitive->compute(last, operands);
    uint64_t bytes;
    scalar_store(last, &bytes, operands[0]);
    return scalar_load(term->dtype, &bytes);
}

static double run(const Expansion *e, double x, double y) {
    bool before = flush_subnormals(true);
    for (int i = 0; i < e->kernel->terms.count; i++) {
        const Term *term = e->kernel->terms.at[i];
        if (term->kind == TERM_LOAD)
            e->values[i].real = term->buffer == 0 ? x : y;
        else
            e->values[i] = term->kind == TERM_APPLY ? apply(term, e->values) : term->constant;
    }
    flush_subnormals(before);
    return e->values[e->result->id].real;
}

static double smallest_normal(DType dtype) {
    return dtype == DTYPE_F32 ? FLT_MIN : DBL_MIN;
}

static double as_argument(DType dtype, double x) {
    double rounded = scalar_round(dtype, (Scalar){.real = x}).real;
    return fabs(rounded) < smallest_normal(dtype) ? copysign(0, x) : isnan(x) ? NAN : rounded;
}

static long double reference(const Function *function, double x, double y) {
    if (function->binary)
        return function->binary(x, y);
    if (function->unary)
        return function->unary(x);
    return function->primitive->compute(DTYPE_F64, &(Scalar){.real = x}).real;
}

// Zeros, infinities and NaN must be met exactly, and so must the sign.
static double error_in_ulp(const Expansion *e, double x, double actual, long double exact) {
    if (isnan(exact) || isnan(actual))
        return isnan(exact) && isnan(actual) ? 0 : INFINITY;
    bool absolute = e->function->reflected && x < 0 && fabsl(exact) < 2;
    if (!absolute && !signbit(exact) != !signbit(actual))
        return INFINITY;
    double rounded = scalar_round(e->dtype, (Scalar){.real = (double)exact}).real;
    if (isinf(rounded) || (!absolute && fabs(rounded) < smallest_normal(e->dtype)))
        return actual == as_argument(e->dtype, rounded) ? 0 : INFINITY;
    int fraction_bits = e->dtype == DTYPE_F32 ? FLT_MANT_DIG - 1 : DBL_MANT_DIG - 1;
    return (double)ldexpl(fabsl(actual - exact), fraction_bits - (absolute ? 1 : ilogbl(exact)));
}

static double check(const Expansion *e, double x, double y) {
    x = as_argument(e->dtype, x);
    y = as_argument(e->dtype, y);
    double actual = run(e, x, y);
    long double exact = reference(e->function, x, y);
    double error = error_in_ulp(e, x, actual, exact);
    if (!(error <= e->function->limits[e->dtype == DTYPE_F64]))
        ck_abort_msg("%s(%a, %a) in %s is %a, not %La: %.2f ULP", e->function->primitive->name, x,
                     y, dtype_name(e->dtype), actual, exact, error);
    return error;
}

static double random_argument(GRand *random, DType dtype) {
    double sign = g_rand_boolean(random) ? 1 : -1, u = g_rand_double(random);
    double binades = -log2(smallest_normal(dtype));
    switch (g_rand_int_range(random, 0, 6)) {
    case 0:
        return sign * exp2((2 * u - 1) * (binades + 2));
    case 1:
        return sign * (1 - exp2(-54 * u));
    case 2:
        return sign * u * binades * 0.75; // to beyond where exp overflows
    case 3:
        return sign * 2 * u;
    default:
        return sign * exp2(10 * u - 5);
    }
}

START_TEST(random_arguments_are_within_the_limit) {
    g_autoptr(Arena) arena = arena_create();
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    Expansion e = expand_case(arena, _i);
    const char *asked = getenv("SHOAL_POINTS");
    long points = asked ? strtol(asked, NULL, 10) : 40000;
    double worst = check(&e, e.function->hardest, 1);
    for (long i = 0; i < points; i++) {
        double x = random_argument(random, e.dtype), y = random_argument(random, e.dtype);
        if (e.function->primitive == &prim_pow && i % 2) // powers of every finite size
            y = g_rand_double_range(random, -1, 1) * log(smallest_normal(e.dtype)) / log(fabs(x));
        worst = fmax(worst, check(&e, x, y));
    }
    if (asked)
        printf("%-9s %s %.2f ULP\n", e.function->primitive->name, dtype_name(e.dtype), worst);
}
END_TEST

START_TEST(edge_cases_follow_c) {
    static const double sizes[] = {
        0, 0.5, 1, 1.5, 2, 3, 4, 1e-30, 1e30, 0x1p24, 0x1p24 - 1, 0x1p53, 0x1p53 - 1, FLT_MIN,
        FLT_MAX, DBL_MIN, DBL_MAX, INFINITY, NAN,
        // Around where exp overflows and underflows.
        0x1.62e42ep6, 0x1.62e43p6, 0x1.5d589ep6, 0x1.5d58ap6, 0x1.62e42fefa39efp9,
        0x1.62e42fefa39fp9, 0x1.6232bdd7abcd2p9, 0x1.6232bdd7abcd3p9,
        // The nearest to a multiple of pi / 2, and to digamma's root.
        0x1.f37c8ap95, 0x1.6ac5b262ca1ffp849, M_PI, M_PI_2, 1.4616321449683622,
        // The last below 1.
        1 - 0x1p-24, 1 - 0x1p-53};
    g_autoptr(Arena) arena = arena_create();
    Expansion e = expand_case(arena, _i);
    size_t count = 2 * G_N_ELEMENTS(sizes);
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < (e.function->binary ? count : 1); j++)
            check(&e, i % 2 ? -sizes[i / 2] : sizes[i / 2], j % 2 ? -sizes[j / 2] : sizes[j / 2]);
}
END_TEST

START_TEST(round_values_are_exact) {
    static const struct {
        const Primitive *primitive;
        double x, value;
    } cases[] = {
        {&prim_exp, 0, 1},
        {&prim_expm1, -INFINITY, -1},
        {&prim_tanh, INFINITY, 1},
        {&prim_sigmoid, 0, 0.5},
        {&prim_sigmoid, INFINITY, 1},
        {&prim_softplus, 100, 100},
        {&prim_erf, INFINITY, 1},
        {&prim_erf, -7, -1},
        {&prim_erfc, 0, 1},
        {&prim_erfc, -INFINITY, 2},
        {&prim_cos, 0, 1},
        {&prim_sin, M_PI_2, 1},
    };
    g_autoptr(Arena) arena = arena_create();
    DType dtype = _i ? DTYPE_F64 : DTYPE_F32;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Function function = {cases[i].primitive};
        Expansion e = expand(arena, &function, dtype);
        double actual = run(&e, as_argument(dtype, cases[i].x), 0);
        ck_assert_msg(actual == cases[i].value, "%s(%g) is %a", cases[i].primitive->name,
                      cases[i].x, actual);
    }
    Expansion power = expand(arena, &(Function){&prim_pow}, dtype);
    for (int base = 2; base < 300; base++)
        for (int n = 1; pow(base, n) < (_i ? 0x1p53 : 0x1p24); n++)
            ck_assert_msg(run(&power, -base, n) == pow(-base, n), "%d^%d", -base, n);
}
END_TEST

// The C library has neither function, so their plain evaluations are the reference above.
START_TEST(plain_erfinv_and_digamma_match_mpmath) {
    static const struct {
        const Primitive *primitive;
        double x, value;
    } cases[] = {
        {&prim_erfinv, 1e-10, 8.862269254527581e-11},
        {&prim_erfinv, 0.3, 0.2724627147267543},
        {&prim_erfinv, -0.75, -0.8134198475976185},
        {&prim_erfinv, 0.9999999999999999, 5.8635847487551676},
        {&prim_digamma, 1e-05, -100000.57719921567},
        {&prim_digamma, 1.0, -0.5772156649015329},
        {&prim_digamma, 1.4616321449683622, -9.241265521729427e-17},
        {&prim_digamma, 7.5, 1.9467574842460869},
        {&prim_digamma, 10000000000.0, 23.025850929890456},
        {&prim_digamma, -2.25, 4.158583564657972},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        double actual = cases[i].primitive->compute(DTYPE_F64, &(Scalar){.real = cases[i].x}).real;
        ck_assert_double_eq_tol(actual / cases[i].value, 1, 2 * DBL_EPSILON);
    }
}
END_TEST

void add_tests(TCase *tests) {
    int cases = 2 * G_N_ELEMENTS(functions);
    tcase_add_loop_test(tests, random_arguments_are_within_the_limit, 0, cases);
    tcase_add_loop_test(tests, edge_cases_follow_c, 0, cases);
    tcase_add_loop_test(tests, round_values_are_exact, 0, 2);
    tcase_add_test(tests, plain_erfinv_and_digamma_match_mpmath);
}
