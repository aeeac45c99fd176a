// For targets that need workers, or a server.
#pragma once

#include "master/services/server.h"
#include "tests/fuzz/target.h"

// One worker, which is this process, with little memory. They start at the first call.
Workers *fuzz_workers(void);
const Target *fuzz_target(void);

// The server has no network: server.c takes the place of the listener, the calls and the clients.
// A call is cancelled a second after it has begun.
RpcCall *fuzz_call(const Service *service, const char *method);
void fuzz_request(RpcCall *call, Bytes request);
void fuzz_end(RpcCall *call); // and releases it
void fuzz_hear_replies(void (*hear)(const ProtobufCMessage *reply));
