// Shared memory beside a stream, for a client on the server's host. A small request and its answer
// pass through it several times as fast as through sockets, while both sides are awake.
//
// Nobody ever sleeps on it. Either side may give up at any moment, and the message then goes by the
// stream, which also remains the only judge of whether the other side is alive. The server trusts
// nothing that it reads here.
#pragma once

#include "common/rpc/message.h"

typedef struct Shortcut Shortcut;

void shortcut_free(Shortcut *shortcut);

// ---- The server's side

// NULL if the system has no room for one.
Shortcut *shortcut_create(void);

// What a client needs to join it. That works until the invitation is withdrawn.
const char *shortcut_invitation(const Shortcut *shortcut);
void shortcut_withdraw_invitation(Shortcut *shortcut);

// Tells the client whether shortcut_take will soon be called.
void shortcut_set_watched(Shortcut *shortcut, bool is_watched);

// The raw request that waits and that follows so many of the stream's, or NULL.
RpcMessage *shortcut_take(Shortcut *shortcut, uint64_t earlier_requests);

// Whether the message has gone this way, as the answer to the request that was taken last.
bool shortcut_answer(Shortcut *shortcut, struct grpc_byte_buffer *message);

// ---- The client's side

// NULL unless the server is a process of this user's on this host.
Shortcut *shortcut_join(const char *invitation);

typedef struct {
    bool was_taken;     // if not, the request must go by the stream
    RpcMessage *answer; // raw; if NULL, it will come by the stream
} Passage;

// Waits until the `deadline` at most, which is by g_get_monotonic_time.
Passage shortcut_ask(Shortcut *shortcut, const void *data, size_t bytes, uint64_t earlier_requests,
                     int64_t deadline);
