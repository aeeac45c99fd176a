// Where a tensor that is sent to a client meets the RecvTensor call that asks for it. Either may
// come first. All but rendezvous_send may be called on any thread.
#pragma once

#include "common/rpc/call.h"
#include "master/services/eager/crossing.h"

typedef struct Rendezvous Rendezvous;

Rendezvous *rendezvous_create(void);

// A transfer is known by its step, which for an op outside any function is the context's id.
typedef struct {
    const void *sender; // for rendezvous_forget
    int64_t step;
    const char *name;
    Moment moment;
} TransferId;

// Fetches the value, to be sent as `type`. If that fails, the call gets the error too. NULL is sent
// as a dead tensor.
bool rendezvous_send(Rendezvous *rendezvous, TransferId id, EagerContext *context,
                     EagerValue *value, DataType type, Error *error);
void rendezvous_refuse(Rendezvous *rendezvous, TransferId id, const Error *error);
bool rendezvous_ask(Rendezvous *rendezvous, RpcCall *call, int64_t step, const char *key,
                    Error *error);

// In place of a call, for a component on another of this server's tasks. Gives a
// RecvTensorResponse, or NULL. It blocks for as long as `on_behalf` is wanted.
RpcMessage *rendezvous_await(Rendezvous *rendezvous, TransferId id, const RpcCall *on_behalf,
                             Error *error);

// Gives the error to the step's calls, those that wait and those that are yet to come.
void rendezvous_fail_step(Rendezvous *rendezvous, const void *sender, int64_t step,
                          const Error *error);

// Drop what is unclaimed, and fail the calls that wait: of a step, of a sender, or whose callers
// have gone.
void rendezvous_end_step(Rendezvous *rendezvous, int64_t step);
void rendezvous_forget(Rendezvous *rendezvous, const void *sender);
void rendezvous_sweep(Rendezvous *rendezvous);
