#include "tests/unit/support/passes.h"

#include "common/ir/text.h"
#include "common/ir/verify.h"
#include "tests/unit/support/suite.h"

#include <stdio.h>

Program *parse_lines(const char *inputs, const char *lines) {
    const char *output = strstr(lines, "output ") ? "" : "output fetch \"y\" %y";
    g_autofree char *text = g_strjoin(";", inputs, lines, output, NULL);
    Error error;
    Program *program = program_from_text(g_strdelimit(text, ";", '\n'), &error);
    ck_assert_msg(program, "%s in\n%.1000s", error.message, text);
    return program;
}

static void assert_same_results(const Program *original, const Program *changed) {
    g_autoptr(Arena) arena = arena_create();
    Bindings inputs = bind_small_integers(arena, original);
    Tensors expected;
    Tensors actual;
    Error failure;
    Error error;
    if (!evaluate_program(arena, original, &inputs, &expected, &failure)) {
        ASSERT_FAILS(evaluate_program(arena, changed, &inputs, &actual, &error), error,
                     failure.message);
        return;
    }
    ASSERT_OK(evaluate_program(arena, changed, &inputs, &actual, &error), error);
    for (int i = 0; i < expected.count; i++)
        ASSERT_OK(tensors_agree(actual.at[i], expected.at[i], 0, &error), error);
}

void assert_rewrite(Pass pass, Rewrite rewrite) {
    g_autoptr(Program) original = parse_lines(rewrite.inputs, rewrite.before);
    g_autoptr(Program) changed = parse_lines(rewrite.inputs, rewrite.before);
    g_autoptr(Program) expected =
        parse_lines(rewrite.inputs, rewrite.after ? rewrite.after : rewrite.before);
    Error error;
    ASSERT_OK(pass(changed, &error), error);
    ASSERT_OK(program_verify(changed, &error), error);
    g_autofree char *has = program_to_text(changed);
    g_autofree char *wants = program_to_text(expected);
    if (strcmp(has, wants) != 0)
        fprintf(stderr, "The pass gives\n%sinstead of\n%s", has, wants);
    ck_assert_msg(strcmp(has, wants) == 0, "wrong program for %.200s", rewrite.before);
    assert_same_results(original, changed);
}
