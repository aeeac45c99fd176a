#include "worker/service/observe.h"

void answer_inquiry(void *context, const void *question G_GNUC_UNUSED, size_t bytes G_GNUC_UNUSED,
                    GByteArray *answer) {
    Recorder *recorder = context;
    journal_pack(recorder->trace, &(Selection){.all = true}, answer);
    journal_clear(recorder->trace);
}

Events ask_for_traces(Inquiries *inquiries, int workers, Arena *arena) {
    g_autoptr(Arena) scratch = arena_create();
    const Answer *answers = inquiries_ask(inquiries, "", 1, scratch);
    Events events = {0};
    for (int rank = 0; rank < workers; rank++)
        journal_unpack(answers[rank].data, answers[rank].bytes, answers[rank].clock_shift, arena,
                       &events);
    return events;
}
