// A cluster's connection: the calls that wait to be sent, the stream, and the error that sticks.
//
// A handle is its connection's place in a table, and a serial number that nothing else ever gets.
// So the server can tell a stale or foreign handle, and this side needs no record of any.
#pragma once

#include "client/private_cluster.h"
#include "common/rpc/stream.h"
#include "protos/library.pb-c.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    uint64_t id;
    atomic_int references;
    char *address;
    double timeout_seconds;
    PrivateCluster *private_cluster; // or NULL
    RpcClient *client;               // NULL if it could not be made
    RpcStream *stream;               // likewise

    pthread_mutex_t wire; // for the stream and `sent`; taken before `lock`
    GByteArray *sent;

    pthread_mutex_t lock; // for the rest; never held during a wait
    GByteArray *outbox;   // a Request
    Error failure;
    bool is_lost; // the failure is for good
    bool was_reported;
} Connection;

// Not yet in the table, and with no stream.
Connection *connection_create(void);
bool connection_enter(Connection *connection); // sets its id; false if the table is full
bool connection_leave(Connection *connection); // false if another thread has taken it out

// The open connection that a handle of any kind belongs to, or NULL.
Connection *connection_find(uint64_t handle);
void connection_release(Connection *connection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Connection, connection_release)

bool connection_owns(const Connection *connection, uint64_t handle);
uint64_t connection_new_handles(const Connection *connection, int count); // the first

void connection_lose(Connection *connection, const char *caller, const Error *error);

// A copy of the failure, or NULL. Release with g_free.
char *connection_failure(Connection *connection, bool *was_reported);

// Gathers the call with others. It is dropped after a failure, as the server would drop it.
void connection_post(Connection *connection, const char *caller, const Shoal__Call *call);

// The large contents of a tensor. At most one pointer is set, and an upload has no reply.
typedef struct {
    const void *upload;
    void *download;
    size_t bytes;
} Bulk;

// Sends all the gathered calls and this one, and then waits for a reply if it wants one. Returns
// false if there is a failure. `reply` may be NULL.
bool connection_exchange(Connection *connection, const Shoal__Call *call, Bulk bulk,
                         RpcMessage **reply);
