// An Einsum's equation. The first three bytes give the number of operands and their ranks.
#include "master/import/import.h"
#include "tests/fuzz/target.h"

#define OPERAND(name)                                                                              \
    "node {name: '" name "' op: 'Placeholder' attr {key: 'dtype' value {type: DT_FLOAT}}}"

void fuzz(Bytes input, Arena *arena, Error *error) {
    if (input.length < 3)
        return;
    const unsigned char *choices = (const unsigned char *)input.data;
    int count = 1 + choices[0] % 2;
    g_autofree char *equation =
        g_strescape(bytes_copy(arena, input.data, input.length).data + 3, NULL);
    const char *graph = arena_printf(
        arena,
        OPERAND("a")
            OPERAND("b") "node {name: 'y' op: 'Einsum' input: 'a' %s"
                         "attr {key: 'T' value {type: DT_FLOAT}} attr {key: 'N' value {i: %d}}"
                         "attr {key: 'equation' value {s: \"%s\"}}}",
        count > 1 ? "input: 'b' " : "", count, equation);
    g_autoptr(Model) model = model_read(fuzz_file(arena, "graph.pbtxt", text_bytes(graph)), error);
    ImportRequest request = {.fetches = {(const char *[]){"y"}, 1}};
    for (int i = 0; i < count; i++) {
        NamedType feed = {i ? "b" : "a", {DTYPE_F32}};
        for (int axis = 0; axis < choices[1 + i] % (MAX_RANK + 1); axis++)
            dims_append(&feed.type.shape, 1 + (choices[0] >> (axis % 7 + 1) & 1));
        LIST_PUSH(arena, &request.feeds, feed);
    }
    if (model)
        program_free(import_model(model, &request, error));
}
