#include "common/ir/compose.h"
#include "master/optimise/optimise.h"
#include "tests/unit/support/passes.h"
#include "tests/unit/support/suite.h"

#define X "%x = input feed \"x\" : float32[2,3];"
#define I "%i = input feed \"i\" : int8[4];"
#define V "%v = input feed \"v\" : float32[3];"
#define N "%n = input feed \"n\" : int32[];"
#define GIVES(value) "output fetch \"y\" " value
#define SPLAT(number) "%s = constant tensor=float32[]{" number "}; %c = broadcast %s shape=[2,3];"
#define ROW(name, source) name " = broadcast " source " shape=[2,3] axes=[1];"

static const Rewrite arithmetic[] = {
    {X, SPLAT("1") "%y = multiply %c %x", GIVES("%x")},
    {X, SPLAT("1") "%y = divide %c %x"},
    {X, SPLAT("-0") "%y = add %x %c", GIVES("%x")},
    {X, SPLAT("0") "%y = add %x %c"}, // turns -0 into 0
    {X, SPLAT("0") "%y = subtract %x %c", GIVES("%x")},
    {X, SPLAT("0") "%y = multiply %x %c"}, // NaN for an infinity
    {X, SPLAT("-inf") "%y = maximum %x %c", GIVES("%x")},
    {X, SPLAT("-8") "%y = divide %x %c", SPLAT("-0.125") "%y = multiply %x %c"},
    {X, SPLAT("3") "%y = divide %x %c"},
    {X, SPLAT("1.7014118e38") "%y = divide %x %c"}, // its reciprocal is subnormal
    {X, SPLAT("2") "%y = pow %x %c", "%y = multiply %x %x"},
    {X, "%a = negate %x; %y = negate %a", GIVES("%x")},
    {X, "%a = negate %x; %b = abs %a; %y = abs %b", "%y = abs %x"},
    {X, "%a = negate %x; %y = subtract %x %a", "%y = add %x %x"},
    {X, "%y = subtract %x %x"},
    {I, "%c = constant tensor=int8[4]{-1,-1,-1,-1}; %y = bit_and %c %i", GIVES("%i")},
    {X, "%a = convert %x dtype=float64; %y = convert %a dtype=float32", GIVES("%x")},
    {X, "%a = convert %x dtype=float16; %y = convert %a dtype=float32"},
    {I, "%a = convert %i dtype=int32; %y = convert %a dtype=uint8", "%y = convert %i dtype=uint8"},
    {I, "%a = convert %i dtype=float32; %y = convert %a dtype=uint8"}, // saturates
    {I, "%a = convert %i dtype=uint16; %y = convert %a dtype=int32"},
    {X, "%a = reinterpret %x dtype=uint8; %y = reinterpret %a dtype=float32", GIVES("%x")},
};

static const Rewrite movement[] = {
    {X, "%a = reshape %x shape=[6]; %y = reshape %a shape=[3,2]", "%y = reshape %x shape=[3,2]"},
    {X, "%a = transpose %x axes=[1,0]; %y = transpose %a axes=[1,0]", GIVES("%x")},
    {V, "%a = reshape %v shape=[1,3]; %y = transpose %a axes=[1,0]", "%y = reshape %v shape=[3,1]"},
    {V, ROW("%a", "%v") "%y = transpose %a axes=[1,0]", "%y = broadcast %v shape=[3,2] axes=[0]"},
    {V, ROW("%a", "%v") "%y = reshape %a shape=[3,2]"},
    {V, ROW("%a", "%v") "%y = exp %a", "%e = exp %v;" ROW("%y", "%e")},
    {V, ROW("%a", "%v") "%y = slice %a starts=[0,1] strides=[1,1] shape=[2,2]",
     "%a = slice %v starts=[1] strides=[1] shape=[2]; %y = broadcast %a shape=[2,2] axes=[1]"},
    {X,
     "%r = reduce %x axes=[0] combiner=max; %k = reshape %r shape=[1,3];"
     "%y = broadcast %k shape=[2,3] axes=[0,1]",
     "%r = reduce %x axes=[0] combiner=max;" ROW("%y", "%r")},
    {X, "%a = reshape %x shape=[2,1,3]; %y = reduce %a axes=[1,2] combiner=sum",
     "%y = reduce %x axes=[1] combiner=sum"},
    {X, "%t = transpose %x axes=[1,0]; %y = dot %x %t", "%y = dot %x %x transpose_b"},
    {X V,
     "%a = reshape %x shape=[2,1,3]; %b = broadcast %v shape=[2,1,3] axes=[2]; %s = add %a %b;"
     "%g = sigmoid %s; %m = multiply %s %g; %y = reshape %m shape=[2,3]",
     ROW("%b", "%v") "%s = add %x %b; %g = sigmoid %s; %y = multiply %s %g"},
    {X, "%a = transpose %x axes=[1,0]; %e = exp %a; %y = transpose %e axes=[1,0]", "%y = exp %x"},
    {X, "%a = reshape %x shape=[6]; %e = exp %a; %y = reshape %e shape=[2,3];"
        "output fetch \"y\" %y; output fetch \"e\" %e"}, // would be computed twice
    {I,
     "%a = slice %i starts=[3] strides=[-1] shape=[4]; %y = slice %a starts=[1] strides=[2] "
     "shape=[2]",
     "%y = slice %i starts=[2] strides=[-2] shape=[2]"},
    {V, "%e = exp %v; %c = concatenate %e %v %e; %y = slice %c starts=[3] strides=[1] shape=[3]",
     GIVES("%v")},
    {V, "%c = concatenate %v %v; %y = slice %c starts=[2] strides=[1] shape=[2]"},
    {X, "%c = constant tensor=int32[2]{2,0}; %y = gather %x %c axis=1",
     "%y = slice %x starts=[0,2] strides=[1,-2] shape=[2,2]"},
    {X, "%c = constant tensor=int32[2]{2,3}; %y = gather %x %c axis=1"}, // clamps
    {V, "%e = slice %v starts=[0] strides=[1] shape=[0]; %y = concatenate %e %v", GIVES("%v")},
    {V, "%e = slice %v starts=[0] strides=[1] shape=[0]; %y = reduce %e axes=[0] combiner=min",
     "%y = constant tensor=float32[]{inf}"},
};

#define COUNTDOWN                                                                                  \
    "%one = constant tensor=int32[]{1}; %left = subtract %k %one;"                                 \
    "%zero = constant tensor=int32[]{0}; %more = less %zero %left;"
#define GO "%go = convert %n dtype=bool;"
#define LOOP_PARAMETERS "%k = parameter : int32[]; %a = parameter : float32[3];"

static const Rewrite control[] = {
    // A value that never changes becomes fixed, and then work on it is hoisted.
    {V N,
     GO "%end %y %same = while %go %n %v %v {;" LOOP_PARAMETERS "%w = parameter : float32[3];"
        "%e = exp %w; %b = add %a %e;" COUNTDOWN "return %more %left %b %w; }",
     GO "%e = exp %v; %end %y = while %go %n %v %e {;" LOOP_PARAMETERS
        "%w = parameter : float32[3]; %b = add %a %w;" COUNTDOWN "return %more %left %b; }"},
    {V N,
     GO "%c = constant tensor=float32[3]{1,2,3}; %end %y = while %go %n %v %c {;" LOOP_PARAMETERS
        "%w = parameter : float32[3]; %b = add %a %w;" COUNTDOWN "return %more %left %b; }",
     GO "%end %y = while %go %n %v {;" LOOP_PARAMETERS
        "%w = constant tensor=float32[3]{1,2,3}; %b = add %a %w;" COUNTDOWN
        "return %more %left %b; }"},
    // A check stays inside, since the loop may never run.
    {V N "%ok = input feed \"ok\" : bool[3];",
     GO "%end %y = while %go %n %v %ok %v {;" LOOP_PARAMETERS "%p = parameter : bool[3];"
        "%w = parameter : float32[3]; %c = check %p %w; %b = add %a %c;" COUNTDOWN
        "return %more %left %b; }"},
    {V N,
     "%y = case %n %v {; %a = parameter : float32[3]; return %a; } {;"
     "%b = parameter : float32[3]; return %b; }",
     GIVES("%v")},
};

START_TEST(arithmetic_rules) {
    assert_rewrite(simplify, arithmetic[_i]);
}
END_TEST

START_TEST(movement_rules) {
    assert_rewrite(simplify, movement[_i]);
}
END_TEST

START_TEST(control_rules) {
    assert_rewrite(simplify, control[_i]);
}
END_TEST

// Each gives indices up to 6.
static Value *indices_up_to_six(Builder *b, Value *x, int way) {
    if (way == 0)
        return build_iota(b, (Type){DTYPE_I32, DIMS(500, 7)}, 1);
    return way == 1 ? build_arg_reduce(b, x, 1, COMBINE_MIN, DTYPE_I64)
                    : build_top_k(b, x, 2).indices;
}

START_TEST(index_checks_go_only_if_they_cannot_fail) {
    for (int size = 6; size <= 7; size++) {
        Error error;
        g_autoptr(Program) program = program_create();
        Builder b = builder_for(program, program->main, &error);
        Value *x =
            program_add_input(program, (Port){PORT_FEED, "x"}, (Type){DTYPE_F32, DIMS(5, 7)});
        Value *index = indices_up_to_six(&b, x, _i);
        program_add_output(program, (Port){PORT_FETCH, "y"},
                           build_check_index(&b, index, build_integer(&b, DTYPE_I64, size)));
        ASSERT_OK(!b.failed && simplify(program, &error), error);
        ck_assert_int_eq(made_by(program->main->results.at[0], &prim_check) != NULL, size == 6);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, arithmetic_rules, 0, G_N_ELEMENTS(arithmetic));
    tcase_add_loop_test(tests, movement_rules, 0, G_N_ELEMENTS(movement));
    tcase_add_loop_test(tests, control_rules, 0, G_N_ELEMENTS(control));
    tcase_add_loop_test(tests, index_checks_go_only_if_they_cannot_fail, 0, 3);
}
