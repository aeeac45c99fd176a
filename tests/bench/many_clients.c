// Many clients of one graph, each with a session of its own and one step outstanding.
// Prints the steps per second. Python could not ask fast enough.
//
//     many_clients ADDRESS GRAPH_DEF RUN_STEP_REQUEST CLIENTS SECONDS
#include "common/formats/whole_file.h"
#include "common/rpc/client.h"
#include "protos/tensorflow/master.pb-c.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    RpcClient *client;
    Tensorflow__CreateSessionRequest create;
    const Tensorflow__RunStepRequest *step;
    _Atomic int64_t steps;
    _Atomic int started;
    atomic_bool stopping;
} Load;

static void *require(void *result, const Error *error) {
    if (!result) {
        fprintf(stderr, "many_clients: %s\n", error->message);
        _Exit(EXIT_FAILURE);
    }
    return result;
}

static void *read_message(Arena *arena, const char *path,
                          const ProtobufCMessageDescriptor *descriptor) {
    Error error;
    g_autoptr(GString) file = require(read_whole_file(path, &error), &error);
    return require(protobuf_unpack(arena, descriptor, file->str, file->len, &error), &error);
}

static RpcMessage *ask(const Load *load, RpcQuestion question) {
    Error error;
    return require(rpc_ask(load->client, &question, &error), &error);
}

static void *be_client(void *data) {
    Load *load = data;
    g_autoptr(RpcMessage) created =
        ask(load, (RpcQuestion){"/tensorflow.MasterService/CreateSession", &load->create,
                                &tensorflow__create_session_response__descriptor});
    Tensorflow__RunStepRequest step = *load->step;
    step.session_handle = ((Tensorflow__CreateSessionResponse *)created->body)->session_handle;
    for (bool first = true; !load->stopping; first = false) {
        rpc_message_release(ask(load, (RpcQuestion){"/tensorflow.MasterService/RunStep", &step,
                                                    &tensorflow__run_step_response__descriptor}));
        load->started += first;
        load->steps++;
    }
    return NULL;
}

int main(int argc, char **argv) {
    if (argc != 6)
        return EXIT_FAILURE;
    g_autoptr(Arena) arena = arena_create();
    g_autoptr(RpcClient) client = rpc_client_create(argv[1], NULL, NULL);
    Load load = {client, TENSORFLOW__CREATE_SESSION_REQUEST__INIT,
                 read_message(arena, argv[3], &tensorflow__run_step_request__descriptor)};
    load.create.graph_def = read_message(arena, argv[2], &tensorflow__graph_def__descriptor);
    int count = (int)strtol(argv[4], NULL, 10);
    gulong microseconds = (gulong)(g_ascii_strtod(argv[5], NULL) * G_USEC_PER_SEC);

    GThread **threads = ARENA_ARRAY(arena, GThread *, count);
    for (int i = 0; i < count; i++)
        threads[i] = g_thread_new("client", be_client, &load);
    while (load.started < count)
        g_usleep(G_USEC_PER_SEC / 100);
    g_usleep(microseconds); // while the programs for each size of batch are compiled
    int64_t steps = load.steps, start = g_get_monotonic_time();
    g_usleep(microseconds);
    printf("%.1f\n", (double)(load.steps - steps) * G_USEC_PER_SEC /
                         (double)(g_get_monotonic_time() - start));
    load.stopping = true;
    for (int i = 0; i < count; i++)
        g_thread_join(threads[i]);
    return EXIT_SUCCESS;
}
