// The server's side of a gRPC call, and the tables that say who answers it.
#pragma once

#include "common/rpc/endpoint.h"
#include "common/rpc/message.h"

// Reference-counted. Every function here may be called on any thread, and none blocks.
typedef struct RpcCall RpcCall;

typedef struct {
    const char *name;
    const ProtobufCMessageDescriptor *request; // or NULL for raw messages

    // Gets a unary call's request, or each of a stream's in turn. Returning false ends the call
    // with the error. Otherwise it answers now, or retains the call and answers later.
    bool (*handle)(void *state, RpcCall *call, RpcMessage *request, Error *error);

    // Handled on the network's thread, even while a step runs. It must not take long.
    bool immediate;

    // Makes it a stream, both ways. Called once, after the last request, also if the call was
    // cancelled or has failed. It finishes the call, now or later.
    void (*ended)(void *state, RpcCall *call);

    bool unlogged; // so that reading the log does not add to it

    // For a unary method that is not immediate; may be NULL. Sees each request first, on the
    // network's thread, and returns whether it has answered it.
    bool (*intercept)(void *state, RpcCall *call, const RpcMessage *request);
} RpcMethod;

RpcCall *rpc_call_retain(RpcCall *call);
void rpc_call_release(RpcCall *call);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RpcCall, rpc_call_release)

// Sends a response, which finishes a unary call. `body` and `owner` are as for rpc_pack. It does
// nothing once the call is finished. Returns true, for `return rpc_send(...)` in a handler.
bool rpc_send(RpcCall *call, const void *body, RpcMessage *owner);
void rpc_send_raw(RpcCall *call, const void *data, size_t bytes, RpcMessage *owner);

// Ends the call after what has been sent, with an error or, for NULL, success. The first counts.
void rpc_finish(RpcCall *call, const Error *error);

// Ends the call at once, as if the client had cancelled it.
void rpc_cancel(RpcCall *call, const char *reason);

// Fails if the call was cancelled, its client has gone or its deadline has passed.
bool rpc_still_wanted(const RpcCall *call, Error *error);

// For a stream of raw messages; see shortcut.h. Gives the invitation, which lasts as long as the
// call, or "" if there is no room for one.
const char *rpc_offer_shortcut(RpcCall *call);

// Says whether rpc_poll_shortcut will soon be called. Both may be given any call.
void rpc_watch_shortcut(RpcCall *call, bool is_watched);

// Whether a request has come that way. It is then deferred as any other is.
bool rpc_poll_shortcut(RpcCall *call);

typedef struct {
    const char *service;
    const RpcMethod *method;
    Endpoint peer;
    int64_t started; // by g_get_monotonic_time

    // Final once the call is over.
    int64_t received_bytes;
    int64_t sent_bytes;
    ErrorCode code;
    int64_t step; // the last that ran for it, or 0
} RpcFacts;

const RpcFacts *rpc_facts(const RpcCall *call);

// Its callers must exclude each other, and those who read the step.
void rpc_set_step(RpcCall *call, int64_t step);

// Hands a request that RpcHooks.defer got to its method, and releases both it and the call.
void rpc_deliver(RpcCall *call, RpcMessage *request);

// All are called on the network's thread, or by rpc_poll_shortcut, which holds the call's lock.
typedef struct {
    void *context;

    // Takes a request for a method that is not immediate, or NULL for the end of a stream, with a
    // reference to it and to the call. They must reach rpc_deliver in order.
    void (*defer)(void *context, RpcCall *call, RpcMessage *request);

    // The call is over: answered, or else cancelled, which rpc_still_wanted tells.
    void (*over)(void *context, RpcCall *call);
} RpcHooks;
