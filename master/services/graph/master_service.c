// tensorflow.MasterService, which is all that a tf.compat.v1.Session calls.
#include "master/services/graph/master_service.h"

#include "master/services/graph/batching.h"
#include "master/services/graph/partial_run.h"
#include "master/services/services.h"

#include <inttypes.h>

typedef struct {
    Server *server;
    GraphClients *clients;
    Batcher *batcher;
} Master;

static const Tensorflow__EmptyResponse empty = TENSORFLOW__EMPTY_RESPONSE__INIT;

static bool create_session(void *state, RpcCall *call, RpcMessage *message, Error *error) {
    const GraphClient *client =
        graph_clients_open(((Master *)state)->clients, call, message, error);
    if (!client)
        return false;
    Tensorflow__CreateSessionResponse response = TENSORFLOW__CREATE_SESSION_RESPONSE__INIT;
    response.session_handle = client->handle;
    return rpc_send(call, &response, NULL);
}

static bool extend_session(void *state, RpcCall *call, RpcMessage *message, Error *error) {
    const Tensorflow__ExtendSessionRequest *request = message->body;
    GraphClient *client =
        graph_clients_find(((Master *)state)->clients, request->session_handle, call, 0, error);
    if (!client)
        return false;
    if (request->current_graph_version != client->graph_version)
        return FAIL(error, ERROR_ABORTED, "the graph is at version %" PRId64 ", not %" PRId64,
                    client->graph_version, request->current_graph_version);
    if (!graph_client_extend(client, request->graph_def, message, error))
        return false;
    Tensorflow__ExtendSessionResponse response = TENSORFLOW__EXTEND_SESSION_RESPONSE__INIT;
    response.new_graph_version = ++client->graph_version;
    return rpc_send(call, &response, NULL);
}

static void start_step(const Master *master, const Step *step) {
    if (!batcher_take(master->batcher, step))
        step_perform(step);
}

static bool run_step(void *state, RpcCall *call, RpcMessage *message, Error *error) {
    const Master *master = state;
    const Tensorflow__RunStepRequest *request = message->body;
    Step step = {graph_clients_find(master->clients, request->session_handle, call,
                                    request->request_id, error),
                 call,
                 message,
                 {.fetches = names_of(request->fetch, request->n_fetch),
                  .targets = names_of(request->target, request->n_target)},
                 request->options,
                 request};
    if (!step.client)
        return false;
    bool ok = true;
    for (size_t i = 0; ok && i < request->n_feed; i++)
        ok = step_add_feed(&step, request->feed[i]->name, request->feed[i]->tensor, error);
    if (ok && *request->partial_run_handle)
        ok = partial_run_continue(&step, error);
    else if (ok)
        start_step(master, &step);
    if (!ok)
        step_fail(&step, error);
    return true;
}

static bool set_up_partial_run(void *state, RpcCall *call, RpcMessage *message, Error *error) {
    const Tensorflow__PartialRunSetupRequest *request = message->body;
    GraphClient *client = graph_clients_find(((Master *)state)->clients, request->session_handle,
                                             call, request->request_id, error);
    Tensorflow__PartialRunSetupResponse response = TENSORFLOW__PARTIAL_RUN_SETUP_RESPONSE__INIT;
    response.partial_run_handle =
        client ? (char *)partial_run_set_up(client, message, error) : NULL;
    return response.partial_run_handle && rpc_send(call, &response, NULL);
}

static bool make_callable(void *state, RpcCall *call, RpcMessage *message, Error *error) {
    const Tensorflow__MakeCallableRequest *request = message->body;
    const Tensorflow__CallableOptions *options = request->options;
    GraphClient *client = graph_clients_find(((Master *)state)->clients, request->session_handle,
                                             call, request->request_id, error);
    if (!client)
        return false;
    if (!options)
        return FAIL(error, ERROR_INVALID, "a callable needs something to fetch or to run");
    if (options->n_tensor_connection > 0)
        return FAIL(error, ERROR_UNSUPPORTED, "Shoal lacks callables with tensor connections");
    if (!graph_client_check_names(client, names_of(options->feed, options->n_feed), error) ||
        !graph_client_check_names(client, names_of(options->fetch, options->n_fetch), error) ||
        !graph_client_check_names(client, names_of(options->target, options->n_target), error))
        return false;
    Tensorflow__MakeCallableResponse response = TENSORFLOW__MAKE_CALLABLE_RESPONSE__INIT;
    response.handle = client->callables_made++;
    g_hash_table_insert(client->callables, GSIZE_TO_POINTER(response.handle),
                        rpc_message_retain(message));
    return rpc_send(call, &response, NULL);
}

static bool run_callable(void *state, RpcCall *call, RpcMessage *message, Error *error) {
    const Master *master = state;
    const Tensorflow__RunCallableRequest *request = message->body;
    GraphClient *client = graph_clients_find(master->clients, request->session_handle, call,
                                             request->request_id, error);
    if (!client)
        return false;
    RpcMessage *made = g_hash_table_lookup(client->callables, GSIZE_TO_POINTER(request->handle));
    if (!made)
        return FAIL(error, ERROR_INVALID, "there is no callable %" PRId64, request->handle);
    // The step may wait in a batch, and the callable be released meanwhile.
    arena_adopt(message->arena, rpc_message_retain(made), (GDestroyNotify)rpc_message_release);
    const Tensorflow__CallableOptions *options =
        ((const Tensorflow__MakeCallableRequest *)made->body)->options;
    if (request->n_feed != options->n_feed)
        return FAIL(error, ERROR_INVALID, "the callable takes %zu feeds, not %zu", options->n_feed,
                    request->n_feed);
    Step step = {client,
                 call,
                 message,
                 {.fetches = names_of(options->fetch, options->n_fetch),
                  .targets = names_of(options->target, options->n_target)},
                 options->run_options};
    for (size_t i = 0; i < request->n_feed; i++)
        if (!step_add_feed(&step, options->feed[i], request->feed[i], error))
            return false;
    start_step(master, &step);
    return true;
}

static bool release_callable(void *state, RpcCall *call, RpcMessage *message, Error *error) {
    const Tensorflow__ReleaseCallableRequest *request = message->body;
    const GraphClient *client =
        graph_clients_find(((Master *)state)->clients, request->session_handle, call, 0, error);
    if (client)
        g_hash_table_remove(client->callables, GSIZE_TO_POINTER(request->handle));
    return client && rpc_send(call, &empty, NULL);
}

static bool list_devices(void *state G_GNUC_UNUSED, RpcCall *call,
                         RpcMessage *message G_GNUC_UNUSED, Error *error G_GNUC_UNUSED) {
    Tensorflow__DeviceAttributes device = TENSORFLOW__DEVICE_ATTRIBUTES__INIT;
    device.name = "/job:worker/replica:0/task:0/device:CPU:0";
    device.device_type = "CPU";
    device.incarnation = 1;
    Tensorflow__ListDevicesResponse response = TENSORFLOW__LIST_DEVICES_RESPONSE__INIT;
    response.local_device = (Tensorflow__DeviceAttributes *[]){&device};
    response.n_local_device = 1;
    return rpc_send(call, &response, NULL);
}

// Closing must interrupt a running step, so it begins on the network's thread and ends here.
typedef struct {
    Master *master;
    RpcCall *call;
    RpcMessage *reset; // or NULL
} Closing;

static void finish_closing(void *data) {
    g_autofree Closing *closing = data;
    g_autoptr(RpcCall) call = closing->call;
    g_autoptr(RpcMessage) reset = closing->reset;
    GraphClients *clients = closing->master->clients;
    graph_clients_collect(clients);
    const Tensorflow__ResetRequest *request = reset ? reset->body : NULL;
    for (size_t i = 0; request && i < MAX(request->n_container, 1); i++)
        graph_clients_clear_container(clients,
                                      request->n_container > 0 ? request->container[i] : "");
    rpc_send(call, &empty, NULL);
}

static bool begin_closing(Master *master, RpcCall *call, const char *handle, RpcMessage *reset,
                          Error *error) {
    if (!graph_clients_close(master->clients, handle, error))
        return false;
    Closing closing = {master, rpc_call_retain(call), reset ? rpc_message_retain(reset) : NULL};
    server_post(master->server, finish_closing, g_memdup2(&closing, sizeof closing));
    return true;
}

static bool close_session(void *state, RpcCall *call, RpcMessage *message, Error *error) {
    const Tensorflow__CloseSessionRequest *request = message->body;
    return begin_closing(state, call, request->session_handle, NULL, error);
}

static bool reset(void *state, RpcCall *call, RpcMessage *message, Error *error) {
    return begin_closing(state, call, NULL, message, error);
}

static void *create(Server *server) {
    return g_memdup2(&(Master){server, graph_clients_create(server), batcher_create(server)},
                     sizeof(Master));
}

static void sweep(void *state, const GArray *connections) {
    graph_clients_sweep(((Master *)state)->clients, connections);
}

BatchingStatus master_batching(const Server *server) {
    return batcher_status(((Master *)server_state(server, &master_service))->batcher);
}

static const RpcMethod methods[] = {
    {"CreateSession", &tensorflow__create_session_request__descriptor, create_session},
    {"ExtendSession", &tensorflow__extend_session_request__descriptor, extend_session},
    {"RunStep", &tensorflow__run_step_request__descriptor, run_step},
    {"PartialRunSetup", &tensorflow__partial_run_setup_request__descriptor, set_up_partial_run},
    {"MakeCallable", &tensorflow__make_callable_request__descriptor, make_callable},
    {"RunCallable", &tensorflow__run_callable_request__descriptor, run_callable},
    {"ReleaseCallable", &tensorflow__release_callable_request__descriptor, release_callable},
    {"ListDevices", &tensorflow__list_devices_request__descriptor, list_devices, .immediate = true},
    {"CloseSession", &tensorflow__close_session_request__descriptor, close_session,
     .immediate = true},
    {"Reset", &tensorflow__reset_request__descriptor, reset, .immediate = true},
    {0},
};

const Service master_service = {"tensorflow.MasterService", methods, create, .sweep = sweep};
