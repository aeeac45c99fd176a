// A saved_model.pb, as far as the programs that restore and initialise it.
#include "master/import/import.h"
#include "tests/fuzz/target.h"

void fuzz(Bytes input, Arena *arena, Error *error) {
    fuzz_file(arena, "variables/variables.index", text_bytes(""));
    g_autoptr(Model) model = model_read(fuzz_file(arena, "saved_model.pb", input), error);
    if (!model)
        return;
    model_summarise(model, arena);
    ImportRequests setup = model_setup(model);
    for (int i = 0; i < setup.count; i++)
        program_free(import_model(model, &setup.at[i], error));
}
