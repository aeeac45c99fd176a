// The sessions that clients have opened through MasterService.
#pragma once

#include "master/import/model.h"
#include "master/services/server.h"
#include "master/session/session.h"
#include "protos/tensorflow/master.pb-c.h"

enum {
    REMEMBERED_REQUESTS = 256
};

typedef struct Clients Clients;

// Reference-counted, on the main thread.
typedef struct {
    Clients *clients;
    char *handle;
    Runtime *runtime; // the server's, or its own if its state is isolated
    Session *session;
    int64_t timeout_ms; // for steps that set none

    GPtrArray *graph_parts; // the RpcMessages that the model borrows from
    GraphDef graph;         // in the model's arena
    Model *model;
    int64_t graph_version;

    GHashTable *callables; // from a handle to the RpcMessage that made it
    int64_t callables_made;
    GQueue partial_runs;  // see partial_run.h
    GHashTable *analyses; // see batching.c
    uint64_t analysed_version;

    int64_t request_ids[REMEMBERED_REQUESTS];
    int64_t requests;

    Endpoint peer;      // of its last call
    bool interrupted;   // its last step was cancelled
    int64_t lost_since; // when its connection was found closed, or 0

    // Under the lock of `clients`.
    bool closed;
    RpcCall *running;
} Client;

Clients *clients_create(Server *server);
Server *clients_server(const Clients *clients);
int clients_count(Clients *clients);

// Both borrow the result. NULL on failure. A `request_id` other than 0 must be new.
Client *clients_open(Clients *clients, RpcCall *call, RpcMessage *create_request, Error *error);
Client *clients_find(Clients *clients, const char *handle, RpcCall *call, int64_t request_id,
                     Error *error);

Client *client_retain(Client *client);
void client_release(Client *client);

// Adds nodes and functions, which lie in `message`. After a failure the graph is as it was.
bool client_extend(Client *client, const GraphDef *more, RpcMessage *message, Error *error);

// Around a step, so that closing the session cancels it. The first fails if it is closed already.
bool client_begin_step(Client *client, RpcCall *call, Error *error);
void client_end_step(Client *client);
bool client_is_open(Client *client);

// From any thread: closes a session, or all of them for NULL, and cancels its running step.
bool clients_close(Clients *clients, const char *handle, Error *error);

// Frees the sessions that are closed.
void clients_collect(Clients *clients);

// Frees the programs of sessions whose connection has closed, and closes those that are dead.
void clients_sweep(Clients *clients, const GArray *connections);

// Frees every session's cached programs. Returns whether there were any.
bool clients_forget_programs(Clients *clients);

// Drops the shared variables in a container, and closes the sessions first.
void clients_clear_container(Clients *clients, const char *container);
