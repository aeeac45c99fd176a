// TensorFlow's session protocol. Each field is a request, whose number says for which method.
#include "master/services/services.h"
#include "protos/tensorflow/master.pb-c.h"
#include "tests/fuzz/cluster.h"

enum {
    SESSION_FIELD = 1,
    PARTIAL_RUN_FIELD = 6,
};

static const char *const METHODS[] = {
    "RunStep", // as part of a partial run
    "CreateSession", "ExtendSession",   "RunStep",     "PartialRunSetup", "MakeCallable",
    "RunCallable",   "ReleaseCallable", "ListDevices", "Reset",           "CloseSession"};

static char *session, *partial_run;

static void note_handle(const ProtobufCMessage *reply) {
    if (reply->descriptor == &tensorflow__create_session_response__descriptor) {
        g_free(session);
        session = g_strdup(((const Tensorflow__CreateSessionResponse *)reply)->session_handle);
    } else if (reply->descriptor == &tensorflow__partial_run_setup_response__descriptor) {
        g_free(partial_run);
        partial_run =
            g_strdup(((const Tensorflow__PartialRunSetupResponse *)reply)->partial_run_handle);
    }
}

// No input could guess a handle. Each is short enough for a length of one byte.
static void append_handle(GString *request, int field, const char *handle) {
    if (handle)
        g_string_append_printf(request, "%c%c%s", field << 3 | FIELD_BYTES, (int)strlen(handle),
                               handle);
}

static void ask(size_t method, Bytes given) {
    g_autoptr(GString) request = g_string_new_len(given.data, (gssize)given.length);
    append_handle(request, SESSION_FIELD, session);
    append_handle(request, PARTIAL_RUN_FIELD, method == 0 ? partial_run : NULL);
    RpcCall *call = fuzz_call(&master_service, METHODS[method]);
    fuzz_request(call, (Bytes){request->str, request->len});
    fuzz_end(call);
}

void fuzz(Bytes input, Arena *arena, G_GNUC_UNUSED Error *error) {
    fuzz_hear_replies(note_handle);
    Fields requests = fuzz_fields(arena, input);
    for (int i = 0; i < requests.count; i++)
        ask(requests.at[i].number % G_N_ELEMENTS(METHODS), requests.at[i].value);
    ask(G_N_ELEMENTS(METHODS) - 1, text_bytes(""));
    g_clear_pointer(&session, g_free);
    g_clear_pointer(&partial_run, g_free);
    ask(G_N_ELEMENTS(METHODS) - 2, text_bytes(""));
}
