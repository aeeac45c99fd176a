#include "master/report/dump.h"

#include "common/ir/text.h"

static bool write_program(void *context, const char *pass, const Program *program, Error *error) {
    Dump *dump = context;
    if (g_mkdir_with_parents(dump->folder, 0777) != 0)
        return FAIL_ERRNO(error, "cannot make the folder %s", dump->folder);
    g_autofree char *path = g_strdup_printf("%s/%02d-%s.txt", dump->folder, dump->written++, pass);
    g_autofree char *text = program_to_text(program);
    g_autoptr(GError) failure = NULL;
    return g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0666,
                                    &failure) ||
           FAIL(error, ERROR_PRECONDITION, "cannot dump the program: %s", failure->message);
}

CompileObserver dump_observer(Dump *dump) {
    return (CompileObserver){write_program, dump};
}
