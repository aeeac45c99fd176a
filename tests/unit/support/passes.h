// Testing a pass with programs in the text form.
#pragma once

#include "tests/unit/support/programs.h"

typedef bool (*Pass)(Program *program, Error *error);

// In these texts ";" ends a line. A program with no output gives its value %y.
typedef struct {
    const char *inputs; // the lines that both programs begin with
    const char *before;
    const char *after; // NULL if the pass must change nothing
} Rewrite;

// Fails the test if the text is wrong.
Program *parse_lines(const char *inputs, const char *lines);

// The pass gives exactly the expected program, which on small integers gives the same results.
void assert_rewrite(Pass pass, Rewrite rewrite);
