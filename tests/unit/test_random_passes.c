// The text form and the passes, on random programs. SHOAL_SEEDS=FIRST:COUNT chooses others.
#include "common/ir/text.h"
#include "common/ir/verify.h"
#include "common/primitives/primitives.h"
#include "master/optimise/optimise.h"
#include "tests/unit/support/passes.h"
#include "tests/unit/support/random/random_program.h"
#include "tests/unit/support/suite.h"

enum {
    SEEDS = 60,
    SEEDS_FOR_COVERAGE = 400
};

START_TEST(every_primitive_and_dtype_is_generated) {
    g_autofree bool *seen = g_new0(bool, primitive_count);
    bool dtypes[DTYPE_COUNT] = {0};
    for (uint32_t seed = 0; seed < SEEDS_FOR_COVERAGE; seed++) {
        g_autoptr(Program) program = random_program((Recipe){seed}).program;
        for (int n = 0; n < program->main->nodes.count; n++)
            for (int i = 0; i < primitive_count; i++)
                seen[i] |= node_contains(program->main->nodes.at[n], all_primitives[i]);
        for (int i = 0; i < program->outputs.count; i++)
            dtypes[program->main->results.at[i]->type.dtype] = true;
    }
    for (int i = 0; i < primitive_count; i++) {
        const Primitive *primitive = all_primitives[i];
        ck_assert_msg(primitive_is_listed(primitive), "give %s an entry in random_program.c",
                      primitive->name);
        ck_assert_msg(seen[i] == primitive_is_generated(primitive), "%s is %s", primitive->name,
                      seen[i] ? "unexpected" : "never generated");
    }
    for (DType dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++)
        ck_assert_msg(dtypes[dtype], "no output is %s", dtype_name(dtype));
}
END_TEST

static bool run_through_text(void *context, Program *program, const Bindings *inputs, Arena *arena,
                             Tensors *outputs, Error *error) {
    (void)context;
    g_autofree char *text = program_to_text(program);
    Program *parsed = program_from_text(text, error);
    if (!parsed)
        return false;
    arena_adopt(arena, parsed, (void (*)(void *))program_free);
    g_autofree char *again = program_to_text(parsed);
    if (strcmp(text, again) != 0)
        return FAIL(error, ERROR_INTERNAL, "the text changes when it is read and written");
    return expand_complex(parsed, error) && evaluate_program(arena, parsed, inputs, outputs, error);
}

START_TEST(text_keeps_the_program) {
    ck_assert_int_eq(count_disagreements(seed_range(SEEDS), run_through_text, NULL), 0);
}
END_TEST

// Plain evaluation needs expand_complex, which comes last where the passes should meet complex
// values.
static Pass pipelines[][8] = {
    {prune, expand_complex},
    {fold_constants, expand_complex},
    {share_subexpressions, expand_complex},
    {lift_constants, expand_complex},
    {simplify, fold_scales, expand_complex},
    {expand_complex, share_subexpressions, simplify, share_subexpressions, simplify, lift_constants,
     prune},
};

static bool run_passes(void *context, Program *program, const Bindings *inputs, Arena *arena,
                       Tensors *outputs, Error *error) {
    for (const Pass *pass = context; *pass; pass++)
        if (!(*pass)(program, error) || !program_verify(program, error))
            return false;
    return evaluate_program(arena, program, inputs, outputs, error);
}

START_TEST(passes_keep_the_meaning) {
    ck_assert_int_eq(count_disagreements(seed_range(SEEDS), run_passes, pipelines[_i]), 0);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, every_primitive_and_dtype_is_generated);
    tcase_add_test(tests, text_keeps_the_program);
    tcase_add_loop_test(tests, passes_keep_the_meaning, 0, G_N_ELEMENTS(pipelines));
}
