// Compares a runner with plain evaluation, and shrinks a program on which they differ.
#include "common/ir/text.h"
#include "master/optimise/optimise.h"
#include "tests/unit/support/random/random_program.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    ALL_OUTPUTS = -1,
    MAX_PRINTED_LINE = 200, // the rest of a line is a large constant
};

typedef struct {
    Recipe recipe;
    int output; // the only one that is kept
} Trial;

static RandomProgram trial_program(Trial trial) {
    RandomProgram random = random_program(trial.recipe);
    Program *program = random.program;
    if (trial.output != ALL_OUTPUTS) {
        program->outputs.at[0] = program->outputs.at[trial.output];
        program->main->results.at[0] = program->main->results.at[trial.output];
        program->outputs.count = program->main->results.count = 1;
        random.ulps += trial.output;
    }
    return random;
}

static bool trial_agrees(Trial trial, Runner runner, void *context, Error *error) {
    RandomProgram reference = trial_program(trial);
    g_autoptr(Program) plain = reference.program;
    g_autoptr(Program) tested = trial_program(trial).program;
    g_autoptr(Arena) arena = arena_create();
    Tensors expected;
    Tensors actual;
    Error failure;
    if (!expand_complex(plain, error))
        return false;
    bool succeeds = evaluate_program(arena, plain, &reference.inputs, &expected, &failure);
    if (!runner(context, tested, &reference.inputs, arena, &actual, error))
        return !succeeds && strstr(error->message, failure.message);
    if (!succeeds)
        return FAIL(error, ERROR_INTERNAL, "it ran, but should say: %s", failure.message);
    for (int i = 0; i < expected.count; i++)
        if (!tensors_agree(actual.at[i], expected.at[i], reference.ulps[i], error))
            return FAIL_IN(error, "output '%s'", plain->outputs.at[i].name);
    return true;
}

static void print_trial(Trial trial, const Error *error) {
    g_autoptr(Program) program = trial_program(trial).program;
    Error ignored;
    prune(program, &ignored);
    g_autofree char *text = program_to_text(program);
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    fprintf(stderr, "seed %u, first %d steps: %s\n", trial.recipe.seed, trial.recipe.max_steps,
            error->message);
    for (char **line = lines; *line; line++)
        fprintf(stderr, "    %.*s\n", MAX_PRINTED_LINE, *line);
}

static bool runner_agrees(uint32_t seed, Runner runner, void *context) {
    Trial trial = {{.seed = seed}, ALL_OUTPUTS};
    Error error;
    if (trial_agrees(trial, runner, context, &error))
        return true;
    g_autoptr(Program) shortest = NULL;
    while (!shortest) {
        trial.recipe.max_steps++;
        RandomProgram random = random_program(trial.recipe);
        Error latest;
        bool agrees = trial_agrees(trial, runner, context, &latest);
        if (!agrees)
            error = latest;
        if (!agrees || random.steps < trial.recipe.max_steps)
            shortest = random.program;
        else
            program_free(random.program);
    }
    for (int i = 0; trial.output == ALL_OUTPUTS && i < shortest->outputs.count; i++) {
        Error alone;
        if (!trial_agrees((Trial){trial.recipe, i}, runner, context, &alone)) {
            trial.output = i;
            error = alone;
        }
    }
    print_trial(trial, &error);
    return false;
}

static char last_words[64];

static void say_last_words(int number) {
    (void)!write(STDERR_FILENO, last_words, strlen(last_words));
    raise(number);
}

int count_disagreements(Range seeds, Runner runner, void *context) {
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGTERM};
    struct sigaction action = {.sa_handler = say_last_words, .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < G_N_ELEMENTS(fatal); i++)
        sigaction(fatal[i], &action, NULL);
    int count = 0;
    for (int64_t seed = seeds.start; seed < seeds.end; seed++) {
        snprintf(last_words, sizeof last_words, "seed %u ended the process\n", (uint32_t)seed);
        count += !runner_agrees((uint32_t)seed, runner, context);
    }
    return count;
}
