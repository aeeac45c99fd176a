// The client's side of a gRPC stream of raw messages. It has no thread: whoever waits reads the
// network. One thread at a time may use a stream.
//
// A wait may last as long as the server works, since the server is asked now and then whether it
// is alive. A failure is final, and every later call gives it again.
#pragma once

#include "common/rpc/client.h"

typedef struct RpcStream RpcStream;

// Borrows the client and the path. A wait fails within `timeout_seconds` of the server's last sign
// of life, if the client has a shorter limit on stalls.
RpcStream *rpc_stream_open(RpcClient *client, const char *path, double timeout_seconds);
void rpc_stream_free(RpcStream *stream); // the server sees the call cancelled

// From any thread. Fails the wait in progress, and all later ones.
void rpc_stream_cancel(RpcStream *stream);

// Waits until the previous message has left, and starts to send this one. Its bytes are borrowed
// until the next call of any of these three has returned.
bool rpc_stream_send(RpcStream *stream, const void *data, size_t bytes, Error *error);
bool rpc_stream_drain(RpcStream *stream, Error *error);
RpcMessage *rpc_stream_receive(RpcStream *stream, Error *error); // NULL on failure

// Takes up a server's offer of a shortcut, if that can be done from here.
void rpc_stream_join_shortcut(RpcStream *stream, const char *invitation);

// Sends and then receives, by the shortcut where that is quicker. No other answer may be due.
RpcMessage *rpc_stream_ask(RpcStream *stream, const void *data, size_t bytes, Error *error);
