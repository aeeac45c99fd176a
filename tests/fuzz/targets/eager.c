// TensorFlow's eager protocol. Each field is an EnqueueRequest for context 0.
#include "master/services/services.h"
#include "tests/fuzz/cluster.h"

static void ask(const char *method, Bytes request) {
    RpcCall *call = fuzz_call(&eager_service, method);
    fuzz_request(call, request);
    fuzz_end(call);
}

void fuzz(Bytes input, Arena *arena, G_GNUC_UNUSED Error *error) {
    Fields requests = fuzz_fields(arena, input);
    ask("CreateContext", text_bytes(""));
    for (int i = 0; i < requests.count; i++)
        ask("StreamingEnqueue", requests.at[i].value);
    ask("WaitQueueDone", text_bytes(""));
    ask("CloseContext", text_bytes(""));
}
