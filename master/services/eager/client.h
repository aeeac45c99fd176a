// One TensorFlow program's remote eager context.
#pragma once

#include "master/eager/handles.h"
#include "master/services/eager/callback.h"
#include "master/services/eager/rendezvous.h"
#include "master/services/server.h"
#include "protos/tensorflow/eager.pb-c.h"

typedef Tensorflow__Eager__Operation Operation;
typedef Tensorflow__Eager__QueueItem QueueItem;
typedef Tensorflow__Eager__QueueResponse QueueResponse;

// Reference-counted: a function that waits for the client's tensors keeps it.
typedef struct {
    uint64_t id;
    uint64_t view; // which the client raises when it reconnects
    Server *server;
    Rendezvous *rendezvous;
    EagerContext *context;
    HandleTable *handles;
    GHashTable *components; // from a function's name to its Component
    GPtrArray *tasks;       // that this server stands for, as "/job:J/replica:0/task:T/"
    GHashTable *handovers;  // from a transfer's name to the value that one of them sends another
    GHashTable *removals;  // from a function's name to how many of them have been told to remove it
    GArray *late_releases; // HandleIds that it has dropped while it was busy
    Callbacks *callbacks;
    Listing *listing;
    EagerCounts counts;
    EagerCounts *retired; // to which they are added in the end

    int64_t latest_op;       // the highest number that it has given one
    int missing_ops_awaited; // in vain
    int64_t failed_op;       // the latest, which took those behind it on its stream with it
    Error failure;

    Endpoint peer; // of its latest request
    int64_t last_heard;
    int64_t patience; // both in microseconds
    int sweeps_unconnected;
} Client;

Client *client_create(Server *server, Rendezvous *rendezvous, EagerCounts *retired, uint64_t id);
Client *client_retain(Client *client);
void client_release(Client *client);

// A client may list this server as several tasks, so that it can name the ranks as devices.
void client_add_task(Client *client, const Tensorflow__ServerDef *task);
bool client_is_served_as(const Client *client, const char *device);

// Whether one of its requests stands aside in a loop. Nothing else may then use its context.
bool client_is_busy(const Client *client);

// As server_attend, once it is not busy. The call's own loops may then pause.
void client_attend(Client *client, RpcCall *call);

void client_drop_handle(Client *client, HandleId id); // at any time

static inline HandleId id_of_handle(const Tensorflow__Eager__RemoteTensorHandle *handle) {
    return (HandleId){handle->op_id, handle->output_num};
}

// A value for a tensor that lies in `message`. It is held. NULL on failure.
EagerValue *client_take_tensor(Client *client, const TensorProto *proto, RpcMessage *message,
                               Error *error);

// The operation, with its operands held until `arena` is freed. It borrows from the message.
bool client_read_op(Client *client, const Operation *operation, RpcMessage *message, Arena *arena,
                    EagerOp *op, Error *error);

// Gives a result its handle, and adds its shape to a response that has room for it.
void client_keep_result(Client *client, HandleId id, EagerValue *result, Arena *arena,
                        QueueResponse *response);

// Carries out one item of an Enqueue request.
bool client_perform(Client *client, const QueueItem *item, RpcMessage *message, Arena *arena,
                    QueueResponse *response, Error *error);
