// Stands in for all of common/rpc that touches a socket, so that no input can make a connection.
#include "common/rpc/client.h"
#include "tests/fuzz/cluster.h"

#include <grpc/byte_buffer.h>
#include <string.h>

struct RpcCall {
    RpcFacts facts;
    void *state;
    bool is_finished;
};

static Server *the_server(void) {
    static ServerOptions options;
    static Server *server;
    if (!server) {
        options = (ServerOptions){.target = *fuzz_target(), fuzz_folder(), 1};
        server = server_start(fuzz_workers(), &options, &(Error){0});
    }
    return server;
}

RpcCall *fuzz_call(const Service *service, const char *method) {
    const RpcMethod *found = service->methods;
    while (strcmp(found->name, method) != 0)
        found++;
    RpcCall call = {{service->name, found}, server_state(the_server(), service)};
    call.facts.started = g_get_monotonic_time();
    return g_atomic_rc_box_dup(sizeof call, &call);
}

void fuzz_request(RpcCall *call, Bytes request) {
    const RpcMethod *method = call->facts.method;
    grpc_slice slice = grpc_slice_from_static_buffer(request.data, request.length);
    g_autoptr(RpcMessage) raw = rpc_raw_message(grpc_raw_byte_buffer_create(&slice, 1));
    Error error;
    g_autoptr(RpcMessage) message =
        method->request ? rpc_unpack(raw->body, method->request, &error) : rpc_message_retain(raw);
    server_attend(the_server(), call);
    server_set_deadline(the_server(), call->facts.started + G_USEC_PER_SEC);
    if (!call->is_finished && (!message || !method->handle(call->state, call, message, &error)))
        rpc_finish(call, &error);
    server_attend(the_server(), NULL);
}

void fuzz_end(RpcCall *call) {
    if (call->facts.method->ended)
        call->facts.method->ended(call->state, call);
    rpc_call_release(call);
}

RpcCall *rpc_call_retain(RpcCall *call) {
    return g_atomic_rc_box_acquire(call);
}

void rpc_call_release(RpcCall *call) {
    g_atomic_rc_box_release(call);
}

const RpcFacts *rpc_facts(const RpcCall *call) {
    return &call->facts;
}

bool rpc_still_wanted(const RpcCall *call, Error *error) {
    return g_get_monotonic_time() - call->facts.started < G_USEC_PER_SEC ||
           FAIL(error, ERROR_CANCELLED, "its time is up");
}

static void (*hear_reply)(const ProtobufCMessage *reply);

void fuzz_hear_replies(void (*hear)(const ProtobufCMessage *reply)) {
    hear_reply = hear;
}

// Both read all that would be sent, for the sanitizers to see.
bool rpc_send(G_GNUC_UNUSED RpcCall *call, const void *body, RpcMessage *owner) {
    if (hear_reply)
        hear_reply(body);
    grpc_byte_buffer_destroy(rpc_pack(body, owner, &(Error){0}));
    return true;
}

void rpc_send_raw(G_GNUC_UNUSED RpcCall *call, const void *data, size_t bytes,
                  G_GNUC_UNUSED RpcMessage *owner) {
    g_free(g_memdup2(data, bytes));
}

void rpc_finish(RpcCall *call, G_GNUC_UNUSED const Error *error) {
    call->is_finished = true;
}

void rpc_cancel(RpcCall *call, G_GNUC_UNUSED const char *reason) {
    call->is_finished = true;
}

void rpc_set_step(RpcCall *call, int64_t step) {
    call->facts.step = step;
}

// The rest do nothing, or fail.
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

void rpc_deliver(RpcCall *call, RpcMessage *request) {}

RpcListener *rpc_listen(const RpcAccess *access, const RpcService *services, int service_count,
                        const RpcHooks *hooks, Error *error) {
    static char nothing;
    return (RpcListener *)&nothing;
}

Endpoint rpc_listener_address(const RpcListener *listener) {
    return (Endpoint){0};
}

Poller *rpc_listener_poller(const RpcListener *listener) {
    return NULL;
}

bool poller_stand_in(Poller *poller) {
    return false;
}

void poller_stand_down(Poller *poller) {}

RpcClient *rpc_client_create(const char *target, const char *token, const char *certificate) {
    return NULL;
}

void rpc_client_free(RpcClient *client) {}

RpcMessage *rpc_ask(RpcClient *client, const RpcQuestion *question, Error *error) {
    error_set(error, ERROR_UNAVAILABLE, "there is no network");
    return NULL;
}

// NOLINTEND(misc-unused-parameters)
