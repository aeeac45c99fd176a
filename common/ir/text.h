// A program's text form, with all of its annotations. It parses back to the same program, and it
// is how the master sends a program to the workers.
#pragma once

#include "common/ir/ir.h"

// Release with g_free. A constant port's tensor is left out.
char *program_to_text(const Program *program);

// The result is verified. Errors give the line.
Program *program_from_text(const char *text, Error *error);
