// A GraphDef, binary or text, through the importer and the compiler. Every input is fed, and every
// output is fetched.
#include "master/compile.h"
#include "master/import/import.h"
#include "tests/fuzz/target.h"

void fuzz(Bytes input, Arena *arena, Error *error) {
    g_autoptr(Model) model = model_read(fuzz_file(arena, "graph.pb", input), error);
    if (!model)
        return;
    ModelSummary summary = model_summarise(model, arena);
    ImportRequest request = {.targets = summary.targets};
    for (int i = 0; i < summary.outputs.count; i++)
        LIST_PUSH(arena, &request.fetches, summary.outputs.at[i].name);
    for (int i = 0; i < summary.inputs.count; i++) {
        const char *name = summary.inputs.at[i].name;
        Type type = {model_feed_dtype(model, name), model_feed_shape(model, name).dims};
        for (int axis = 0; axis < MIN(type.shape.rank, MAX_RANK); axis++)
            type.shape.at[axis] = type.shape.at[axis] < 0 ? 2 : type.shape.at[axis];
        if (type.dtype != DTYPE_NONE && type_check(type, error))
            LIST_PUSH(arena, &request.feeds, ((NamedType){name, type}));
    }
    g_autoptr(Program) program = import_model(model, &request, error);
    if (program)
        compile_program(program, &(Target){3, 2, .split = SPLIT_ALWAYS}, NULL, error);
}
