// What the commands share, and those that have a file of their own.
#pragma once

#include "cli/options.h"

bool run_check(const Options *options, Error *error);
bool run_perform(const Options *options, Workers *workers, Error *error);
bool plan_perform(const Options *options, Workers *workers, Error *error);

// Writes to standard output, and frees the text.
bool print_and_free(char *text, Error *error);

// Writes "shoal: MESSAGE" to standard error.
void tell(const char *format, ...) PRINTF_LIKE(1);
