// Every primitive's gradient, and the gradient of that, against finite differences.
#include "common/ir/evaluate.h"
#include "master/gradient/gradient.h"
#include "master/optimise/optimise.h"
#include "tests/unit/support/gradients.h"
#include "tests/unit/support/passes.h"
#include "tests/unit/support/suite.h"

// A program uses some of these. Floats lie in (-1, 1), and integers in [-1, 3].
static const char inputs[] = "%x = input feed \"x\" : float64[3,4];"
                             "%w = input feed \"w\" : float64[3,4];"
                             "%m = input feed \"m\" : float64[4,3];"
                             "%v = input feed \"v\" : float64[4];"
                             "%s = input feed \"s\" : float64[];"
                             "%t = input feed \"t\" : float64[3,2,5];"
                             "%u = input feed \"u\" : float64[7,4];"
                             "%image = input feed \"image\" : float64[2,7,6,4];"
                             "%filter = input feed \"filter\" : float64[3,2,4,3];"
                             "%grouped = input feed \"grouped\" : float64[2,3,2,4];"
                             "%i = input feed \"i\" : int32[7];"
                             "%j = input feed \"j\" : int64[7];"
                             "%k = input feed \"k\" : int32[3,4]";

#define POSITIVE "%p = exp %x;"
#define WIDE "%e = exp %w;%f = exp %e;%z = multiply %f %x;"
#define CHOICE "%c = less %x %w;"
#define WITH_ZEROS "%n = round %u;%o = multiply %n %u;%l = subtract %u %o;%z = multiply %n %l;"
#define COMBINED(before, after)                                                                    \
    before " combiner=sum" after, before " combiner=product" after, before " combiner=max" after,  \
        before " combiner=min" after
#define SLIDE(strides, dilations)                                                                  \
    " strides=" strides " dilations=" dilations " low=[1,0] high=[2,1]"

// The state is a count, x and w, and `limit` and the scalar s are fixed. Only x is given back.
#define LOOP(limit, body)                                                                          \
    "%zero = constant tensor=int64[]{0};%go = constant tensor=bool[]{1};" limit ";"                \
    "%count %y %other = while %go %zero %x %w %limit %s {;"                                        \
    "%n = parameter : int64[];%a = parameter : float64[3,4];%b = parameter : float64[3,4];"        \
    "%most = parameter : int64[];%scale = parameter : float64[];"                                  \
    "%one = constant tensor=int64[]{1};%next = add %n %one;%more = less %next %most;"              \
    "%g = broadcast %scale shape=[3,4];" body ";return %more %next %a2 %b2;}"
#define PASSES(n) "%limit = constant tensor=int64[]{" #n "}"
// The same number, but one that depends on an input.
#define LATE_PASSES(n)                                                                             \
    "%known = constant tensor=int64[]{" #n "};%none = convert %s dtype=int64;"                     \
    "%limit = add %known %none"
#define SWING "%q = multiply %a %g;%r = sin %q;%a2 = add %r %b;%b2 = cos %a"
// A slow rotation, in which every pass counts.
#define DRIFT                                                                                      \
    "%h = constant tensor=float64[]{0.001};%hs = broadcast %h shape=[3,4];%dt = multiply %hs %g;"  \
    "%a2 = fma %dt %b %a;%r = sin %a2;%q = multiply %r %dt;%b2 = subtract %b %q"

static const char *const programs[] = {
    "%y = add %x %w",
    "%y = subtract %x %w",
    "%y = multiply %x %w",
    "%y = multiply %x %x",
    "%y = divide %x %w",
    WIDE "%y = remainder %z %w",
    "%y = maximum %x %w",
    "%y = minimum %x %w",
    "%y = negate %x",
    "%y = abs %x",
    "%y = floor %x",
    "%y = ceil %x",
    "%y = round %x",
    POSITIVE "%y = sqrt %p",
    POSITIVE "%y = fma %x %w %p",
    CHOICE "%y = select %c %x %w",
    "%c = equal %x %x;%y = check %c %x",
    "%y = convert %x dtype=float64",
    "%y = copy %x",
    "%y = exp %x",
    "%y = expm1 %x",
    POSITIVE "%y = log %p",
    "%y = log1p %x",
    "%y = tanh %x",
    "%y = sigmoid %x",
    "%y = softplus %x",
    "%y = erf %x",
    "%y = erfc %x",
    "%y = erfinv %x",
    "%y = sin %x",
    "%y = cos %x",
    POSITIVE "%y = pow %p %w",
    "%y = atan2 %x %w",
    WIDE "%y = lgamma %z",
    WIDE "%y = digamma %z",

    // What is not chosen has no finite slope, or no value.
    "%zero = subtract %x %x;%c = less %zero %x;%r = sqrt %x;%l = log %r;%y = select %c %l %w",

    "%y = broadcast %v shape=[2,4,3] axes=[1]",
    "%r = reshape %v shape=[1,4];%y = broadcast %r shape=[3,1,4] axes=[0,2]",
    "%y = transpose %t axes=[1,2,0]",
    "%y = slice %u starts=[5,1] strides=[-2,2] shape=[3,2]",
    "%y = slice %u starts=[5,1] strides=[0,1] shape=[3,1]",
    "%a = slice %u starts=[4,0] strides=[1,1] shape=[2,4];"
    "%b = slice %u starts=[1,0] strides=[1,1] shape=[2,4];"
    "%c = slice %u starts=[2,0] strides=[1,1] shape=[2,4];%y = fma %a %b %c",
    "%y = pad %x %s low=[1,0] high=[2,1] dilations=[1,3]",
    "%n = constant tensor=int64[]{3};%y = limit %x %n",
    "%y = concatenate %x %u %x axis=0",
    "%y = window %image axes=[1,2] shape=[3,2] strides=[2,1] dilations=[1,3]",
    "%y = window %image axes=[1,3] shape=[3,1] strides=[2,3] dilations=[2,1]",
    "%y = window %u axes=[0] shape=[3] strides=[3] dilations=[1]",
    "%y = gather %x %i",
    "%y = gather %image %i %j axis=1",
    "%y = gather %t %k axis=2 count=1",
    "%a = gather %x %i;%b = gather %x %j;%y = multiply %a %b",
    "%y = reshape %x shape=[2,6]",
    COMBINED("%y = reduce %t axes=[0,2]", ""),
    WITH_ZEROS "%y = reduce %z axes=[1] combiner=product",
    "%y = sum_products %x %w axes=[1]",
    COMBINED("%y = scan %t axis=2", ""),
    COMBINED("%y = scan %t axis=0", " reverse"),
    WITH_ZEROS "%y = scan %z axis=0 combiner=product",
    COMBINED("%r = segment_reduce %u %i shape=[3,4]", ";%y = tanh %r"),
    COMBINED("%y = scatter %u %i %x", ""),
    WITH_ZEROS "%y = scatter %z %i %x combiner=product",
    "%y = scatter %u %i %x",
    "%r = reduce %u axes=[1] combiner=sum;%y = scatter %r %i %j %x",
    "%y = dot %x %m",
    "%y = dot %x %w transpose_a",
    "%y = dot %x %w transpose_b",
    "%y = dot %x %m transpose_a transpose_b",
    "%y = dot %t %t transpose_b",
    "%y = convolution %image %filter" SLIDE("[1,1]", "[2,1]"),
    "%y = convolution %image %filter" SLIDE("[2,3]", "[1,2]"),
    "%y = convolution %image %grouped" SLIDE("[3,2]", "[1,1]"),

    "%n = constant tensor=int32[]{1};%y %unused = case %n %x %w {;"
    "%a = parameter : float64[3,4];%b = parameter : float64[3,4];%l = log %a;return %l %b;} {;"
    "%c = parameter : float64[3,4];%d = parameter : float64[3,4];%e = pow %c %d;%f = sin %d;"
    "%g = multiply %c %f;return %g %e;}",
    LOOP(PASSES(1), SWING),
    LOOP(PASSES(5), SWING),
    LOOP(LATE_PASSES(6), SWING),
    // What the result does not depend on is NaN.
    LOOP(PASSES(3), "%a2 = sin %a;%r = log %a;%b2 = multiply %r %b"),
};

// More passes than there are slots, by several rounds of checkpoints.
static const char *const long_loops[] = {
    LOOP(LATE_PASSES(511), DRIFT), LOOP(LATE_PASSES(512), DRIFT), LOOP(LATE_PASSES(513), DRIFT),
    LOOP(LATE_PASSES(1500), DRIFT), LOOP(PASSES(5000), DRIFT)};

static void assert_gradients(const char *text, int order) {
    g_autoptr(Program) program = parse_lines(inputs, text);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    Error error;
    ASSERT_OK(prune(program, &error), error);
    Tensors arguments = {0};
    for (int i = 0; i < program->inputs.count; i++) {
        Type type = program->main->parameters.at[i]->type;
        LIST_PUSH(
            program->arena, &arguments,
            tensor_between(program->arena, random, type, -1, type.dtype == DTYPE_F64 ? 1 : 3));
    }
    ck_assert_msg(gradients_are_right(program->main, arguments, order, &error), "%s for %s",
                  error.message, text);
}

START_TEST(gradients_agree_with_differences) {
    assert_gradients(programs[_i], 2);
}
END_TEST

START_TEST(long_loops_are_reversed_from_checkpoints) {
    assert_gradients(long_loops[_i], 1);
}
END_TEST

// Collectives and groups exist only after gradients are taken.
START_TEST(every_primitive_has_a_rule_that_is_tested) {
    g_autofree bool *tested = g_new0(bool, primitive_count);
    for (size_t p = 0; p < G_N_ELEMENTS(programs); p++) {
        g_autoptr(Program) program = parse_lines(inputs, programs[p]);
        for (int n = 0; n < program->main->nodes.count; n++)
            for (int i = 0; i < primitive_count; i++)
                tested[i] |= program->main->nodes.at[n]->primitive == all_primitives[i];
    }
    for (int i = 0; i < primitive_count; i++) {
        const Primitive *p = all_primitives[i];
        if (p->class == CLASS_COLLECTIVE || p->class == CLASS_GROUP)
            continue;
        ck_assert_msg(p->gradient || p->reverse, "%s has no gradient rule", p->name);
        ck_assert_msg(tested[i] || p->gradient == no_gradient || p->gradient == complex_gradient,
                      "no program here has %s", p->name);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, every_primitive_has_a_rule_that_is_tested);
    tcase_add_loop_test(tests, gradients_agree_with_differences, 0, G_N_ELEMENTS(programs));
    tcase_add_loop_test(tests, long_loops_are_reversed_from_checkpoints, 0,
                        G_N_ELEMENTS(long_loops));
}
