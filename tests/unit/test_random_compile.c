// The compiler on random programs, with no cluster: each pass leaves a valid program, and plain
// evaluation of the last one, read back from its text, gives the first one's results.
#include "common/ir/text.h"
#include "common/ir/verify.h"
#include "master/compile.h"
#include "tests/unit/support/passes.h"
#include "tests/unit/support/random/random_program.h"
#include "tests/unit/support/suite.h"

enum {
    SEEDS = 60
};

static Target targets[] = {
    {.workers = 1, .threads = 4},
    {.workers = 3, .threads = 2, .window_bytes = 1 << 20, .split = SPLIT_ALWAYS},
    {.workers = 64, .threads = 1, .reproducible = true},
    {.workers = 6, .threads = 2, .window_bytes = 1 << 20, .choose = split_at_random},
};

static bool verify_pass(void *context, const char *pass, const Program *program, Error *error) {
    (void)context;
    return program_verify(program, error) || FAIL_IN(error, "after %s", pass);
}

static bool run_compiled(void *context, Program *program, const Bindings *inputs, Arena *arena,
                         Tensors *outputs, Error *error) {
    if (!compile_program(program, context, &(CompileObserver){verify_pass}, error))
        return false;
    g_autofree char *text = program_to_text(program);
    Program *sent = program_from_text(text, error);
    if (!sent)
        return false;
    arena_adopt(arena, sent, (void (*)(void *))program_free);
    for (int i = 0; i < sent->inputs.count; i++)
        sent->inputs.at[i].tensor = program->inputs.at[i].tensor;
    return evaluate_program(arena, sent, inputs, outputs, error);
}

START_TEST(compiling_keeps_the_meaning) {
    ck_assert_int_eq(count_disagreements(seed_range(SEEDS), run_compiled, &targets[_i]), 0);
}
END_TEST

static bool run_pinned(void *context, Program *program, const Bindings *inputs, Arena *arena,
                       Tensors *outputs, Error *error) {
    pin_at_random(program, ((const Target *)context)->workers);
    return run_compiled(context, program, inputs, arena, outputs, error);
}

START_TEST(pinning_keeps_the_meaning) {
    ck_assert_int_eq(count_disagreements(seed_range(SEEDS), run_pinned, &targets[1]), 0);
}
END_TEST

// Random programs' products are too small for this.
START_TEST(pairing_keeps_the_meaning) {
    const char *lines = "%x = input feed \"x\" : bfloat16[9,35]; %a = convert %x dtype=float32;"
                        "%w = input feed \"w\" : bfloat16[35,17]; %b = convert %w dtype=float32;"
                        "%y = dot %a %b";
    g_autoptr(Arena) arena = arena_create();
    g_autoptr(Program) plain = parse_lines("", lines);
    g_autoptr(Program) paired = parse_lines("", lines);
    Bindings inputs = bind_small_integers(arena, plain);
    Target target = {.workers = 1, .threads = 1, .multiplies_pairs = true};
    Tensors expected = {0}, actual = {0};
    Error error;
    ASSERT_OK(evaluate_program(arena, plain, &inputs, &expected, &error) &&
                  run_compiled(&target, paired, &inputs, arena, &actual, &error) &&
                  tensors_agree(actual.at[0], expected.at[0], 0, &error),
              error);
    g_autofree char *text = program_to_text(paired);
    ck_assert_ptr_nonnull(strstr(text, "uint32[9,18,17]"));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, compiling_keeps_the_meaning, 0, G_N_ELEMENTS(targets));
    tcase_add_test(tests, pairing_keeps_the_meaning);
    tcase_add_test(tests, pinning_keeps_the_meaning);
}
