// A command line, with one argument on each line. The command is not run.
#include "cli/options.h"
#include "tests/fuzz/target.h"

void fuzz(Bytes input, Arena *arena, Error *error) {
    g_auto(GStrv) arguments =
        g_strsplit(bytes_copy(arena, input.data, input.length).data, "\n", -1);
    options_parse(&(Options){0}, arena, arguments, error);
}
