// Pruning, folding, sharing, lifting and scales. simplify and expand_complex have their own suites.
#include "common/ir/compose.h"
#include "common/ir/text.h"
#include "common/ir/verify.h"
#include "master/optimise/optimise.h"
#include "tests/unit/support/passes.h"
#include "tests/unit/support/suite.h"

#define X "%x = input feed \"x\" : float32[2,2];"
#define N "%n = input feed \"n\" : int32[];"
#define PARAMETER(name) name " = parameter : float32[2,2];"
#define ONCE "%go = convert %n dtype=bool;"
#define STOP "%stop = constant tensor=bool[]{0};"
#define BRANCH(primitive) "{;" PARAMETER("%a") "%b = " primitive " %a; return %b; }"
#define CHANNELS(name, numbers)                                                                    \
    "%_" name " = constant tensor=float32[2]{" numbers "};"                                        \
    "%" name " = broadcast %_" name " shape=[2,2] axes=[1];"
#define WEIGHTS(numbers) "%w = constant tensor=float32[2,2]{" numbers "};"

static const struct {
    Pass pass;
    Rewrite rewrite;
} cases[] = {
    {prune, {"", N X "%dead = exp %x; %y = negate %x", X "%y = negate %x"}},
    {prune, {X, "%ok = equal %x %x; %c = check %ok %x; keep %c; %y = negate %x"}},
    // %a is the result and needs %b. %c only feeds itself, and %d is never read.
    {prune,
     {X N,
      ONCE "%p %y %q = while %go %x %x %x %x {;" PARAMETER("%c") PARAMETER("%a") PARAMETER("%b")
          PARAMETER("%d") STOP "%e = exp %c; %s = add %a %b; return %stop %e %s %a; }",
      ONCE "%y %q = while %go %x %x {;" PARAMETER("%a") PARAMETER("%b") STOP
      "%s = add %a %b; return %stop %s %a; }"}},
    {prune,
     {X N, "case %n %x {;" PARAMETER("%a") "return; } {;" PARAMETER("%a") "keep %a; return; };"
                                                                          "%y = negate %x"}},

    {fold_constants,
     {"",
      "%a = constant tensor=int32[2]{3,4}; %i = iota dtype=int32 shape=[2]; %y = multiply %a %i",
      "%y = constant tensor=int32[2]{0,4}"}},
    {fold_constants,
     {"", "%y = constant tensor=float32[3]{5,5,5}",
      "%s = constant tensor=float32[]{5}; %y = broadcast %s shape=[3]"}},
    {fold_constants, {"", "%y = constant tensor=float32[2]{0,-0}"}},
    {fold_constants, {"", "%i = iota dtype=int32 shape=[1000]; %y = negate %i"}},
    {fold_constants, {"", "%no = constant tensor=bool[]{0}; %y = check %no %no text=\"later\""}},
    {fold_constants,
     {X, "%n = constant tensor=int32[]{-1}; %y = case %n %x " BRANCH("exp") BRANCH("abs"),
      "%y = abs %x"}},

    {share_subexpressions,
     {X, "%e = exp %x; %f = exp %x; %a = add %e %x; %b = add %x %f; %y = multiply %a %b",
      "%e = exp %x; %a = add %e %x; %y = multiply %a %a"}},
    {share_subexpressions,
     {X, "%e = exp %x; %a = subtract %e %x; %b = subtract %x %e; %y = multiply %a %b"}},
    {share_subexpressions,
     {"", "%a = constant tensor=float32[]{0}; %b = constant tensor=float32[]{-0}; %y = add %a %b"}},
    {share_subexpressions,
     {X N,
      "%p = case %n %x " BRANCH("exp") BRANCH("abs") "; %q = case %n %x " BRANCH("exp")
          BRANCH("abs") "; %y = add %p %q",
      "%p = case %n %x " BRANCH("exp") BRANCH("abs") "; %y = add %p %p"}},
    {share_subexpressions,
     {X N, "%p = case %n %x " BRANCH("exp") BRANCH("abs") "; %q = case %n %x " BRANCH("abs")
               BRANCH("exp") "; %y = add %p %q"}},

    // A dense layer with a bias, and then a batch norm.
    {fold_scales,
     {X,
      WEIGHTS("1,2,3,4") "%p = dot %x %w;" CHANNELS("b", "1,2") "%q = add %p %b;" CHANNELS(
          "m", "3,5") "%r = subtract %q %m;" CHANNELS("s", "2,0.25") "%t = divide %r "
                                                                     "%s;" CHANNELS("o",
                                                                                    "7,8") "%y "
                                                                                           "= "
                                                                                           "add "
                                                                                           "%o "
                                                                                           "%t",
      WEIGHTS("0.5,8,1.5,16") "%p = dot %x %w;" CHANNELS("b", "6,-4") "%y = add %p %b"}},
    {fold_scales,
     {X,
      WEIGHTS("1,2,3,4") "%p = dot %x %w transpose_b;" CHANNELS("s", "2,3") "%y = multiply %s %p",
      WEIGHTS("2,4,9,12") "%y = dot %x %w transpose_b"}},
    {fold_scales,
     {"%x = input feed \"x\" : float32[1,4,1];",
      "%s = constant tensor=float32[]{2}; %c = broadcast %s shape=[1,4,1]; %a = multiply %x %c;"
      "%w = constant tensor=float32[2,1,2]{1,2,3,4};"
      "%y = convolution %a %w strides=[1] dilations=[1] low=[1] high=[0]",
      "%w = constant tensor=float32[2,1,2]{2,4,6,8};"
      "%y = convolution %x %w strides=[1] dilations=[1] low=[1] high=[0]"}},
    {fold_scales,
     {X, WEIGHTS("1,2,3,1e30") "%p = dot %x %w;" CHANNELS("s", "2,1e30") "%y = multiply %p %s"}},
    {fold_scales,
     {X, WEIGHTS("1,2,3,1e-30") "%p = dot %x %w;" CHANNELS("s", "2,1e-30") "%y = multiply %p %s"}},
    {fold_scales,
     {X, WEIGHTS("1,2,3,4") "%p = dot %x %w;" CHANNELS("s", "2,3") "%m = multiply %p %s;"
                                                                   "%y = add %m %p"}},
    {fold_scales,
     {X, WEIGHTS("1,2,3,4") "%p = dot %x %w; %r = constant tensor=float32[2]{2,3};"
                            "%rows = broadcast %r shape=[2,2] axes=[0]; %y = multiply %p %rows"}},
};

START_TEST(pass_gives_the_expected_program) {
    assert_rewrite(cases[_i].pass, cases[_i].rewrite);
}
END_TEST

START_TEST(equal_large_constants_become_one_input) {
    g_autoptr(GString) lines = g_string_new(
        "%c = LARGE node=\"w\"; %y = case %n {; %a = LARGE; return %a; } {;"
        "%s = constant tensor=float64[]{1}; %b = broadcast %s shape=[33]; return %b; };"
        "output fetch \"y\" %y; output fetch \"c\" %c");
    g_string_replace(lines, "LARGE",
                     "constant tensor=float64[33]{1,2,3,4,5,6,7,8,9,10,11,1,2,3,4,5,6,7,8,9,10,11,"
                     "1,2,3,4,5,6,7,8,9,10,12}",
                     0);
    g_autoptr(Program) program = parse_lines(N, lines->str);
    g_autoptr(Program) expected =
        parse_lines(N "%c = input constant \"w#1\" : float64[33]",
                    "%y = case %n %c {; %a = parameter : float64[33]; return %a; } {;"
                    "%a = parameter : float64[33]; %s = constant tensor=float64[]{1};"
                    "%b = broadcast %s shape=[33]; return %b; };"
                    "output fetch \"y\" %y; output fetch \"c\" %c");
    Error error;
    ASSERT_OK(lift_constants(program, &error), error);
    g_autofree char *has = program_to_text(program);
    g_autofree char *wants = program_to_text(expected);
    ck_assert_str_eq(has, wants);
    ck_assert_double_eq(tensor_get_real(program->inputs.at[1].tensor, 32), 12);
}
END_TEST

// Anything quadratic, or recursive along the chain, would run out of time or of stack.
START_TEST(long_programs_are_quick) {
    const int length = 20000;
    Error error;
    g_autoptr(Program) built = program_create();
    Builder b = builder_for(built, built->main, &error);
    Value *x = program_add_input(built, (Port){PORT_FEED, "x"}, (Type){DTYPE_F32, DIMS(2)});
    Values steps = {0};
    for (int i = 0; i < length; i++) {
        x = build_reshape(&b, build_unary(&b, &prim_sin, build_reshape(&b, x, DIMS(1, 2))),
                          DIMS(2));
        LIST_PUSH(built->arena, &steps, x);
    }
    Value *stack = build_concatenate(&b, steps, 0);
    for (int i = 0; i < length; i++)
        x = build_add(&b, x, build_slice_axis(&b, stack, 0, 2 * i, 2 * i + 2));
    program_add_output(built, (Port){PORT_FETCH, "y"}, x);
    g_autofree char *text = program_to_text(built);
    g_autoptr(Program) program = program_from_text(text, &error);
    ASSERT_OK(program, error);
    const Pass passes[] = {expand_complex, fold_constants,       simplify, fold_scales,
                           lift_constants, share_subexpressions, prune};
    for (size_t i = 0; i < G_N_ELEMENTS(passes); i++)
        ASSERT_OK(passes[i](program, &error) && program_verify(program, &error), error);
    ck_assert_int_eq(program->main->nodes.count, 2 * length); // the sines and the sums
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, pass_gives_the_expected_program, 0, G_N_ELEMENTS(cases));
    tcase_add_test(tests, equal_large_constants_become_one_input);
    tcase_add_test(tests, long_programs_are_quick);
}
