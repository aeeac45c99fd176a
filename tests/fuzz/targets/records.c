// What graphs read: TFRecords, lines, CSV, tf.Examples, vocabularies and numerals. The first field
// is a graph, whose "init" runs once and whose outputs are then fetched until that fails. The
// second is the file "data", the same gzipped as "data.gz", and the string that is fed as "x".
#include "master/session/session.h"
#include "tests/fuzz/cluster.h"

#include <zlib.h>

enum {
    MOST_STEPS = 6
};

static bool run(Session *session, const Request *request, Error *error) {
    g_autoptr(Call) call = session_prepare(session, request, error);
    return call && call_run(call, error);
}

void fuzz(Bytes input, Arena *arena, Error *error) {
    Fields parts = fuzz_fields(arena, input);
    g_autoptr(Model) model =
        parts.count < 2 ? NULL : model_read(fuzz_file(arena, "graph.pb", parts.at[0].value), error);
    if (!model)
        return;
    Bytes data = bytes_copy(arena, parts.at[1].value.data, parts.at[1].value.length);
    fuzz_file(arena, "data", data);
    gzFile packed = gzopen(fuzz_file(arena, "data.gz", text_bytes("")), "wb1");
    gzwrite(packed, data.data, (unsigned)data.length);
    gzclose(packed);

    Request step = {0};
    TensorInfos outputs = model_summarise(model, arena).outputs;
    for (int i = 0; i < outputs.count; i++)
        LIST_PUSH(arena, &step.fetches, outputs.at[i].name);
    Strings fed = {DIMS(1), &data};
    if (model_feed_is_strings(model, "x"))
        LIST_PUSH(arena, &step.feeds, ((Feed){"x", .strings = &fed}));
    g_autoptr(Session) session = session_create(fuzz_workers(), model, fuzz_target());
    bool ok = run(session, &(Request){.targets = {(const char *[]){"init"}, 1}}, error);
    for (int i = 0; ok && i < (step.feeds.count > 0 ? 1 : MOST_STEPS); i++)
        ok = run(session, &step, error);
}
