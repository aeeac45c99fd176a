#include "client/connection.h"

#include <string.h>

enum {
    SERIAL_BITS = 52,
    PLACES = 1 << (64 - SERIAL_BITS), // the first stays empty, for handles to nothing
    GATHERED_BYTES = 8 << 10,         // the server works on these while the next are gathered
};

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static Connection *table[PLACES];
static _Atomic uint64_t next_serial = 1;

Connection *connection_create(void) {
    Connection *connection = g_new0(Connection, 1);
    connection->references = 1;
    connection->sent = g_byte_array_new();
    connection->outbox = g_byte_array_new();
    pthread_mutex_init(&connection->wire, NULL);
    pthread_mutex_init(&connection->lock, NULL);
    return connection;
}

bool connection_enter(Connection *connection) {
    pthread_mutex_lock(&table_lock);
    uint64_t place = 1;
    while (place < PLACES && table[place])
        place++;
    if (place < PLACES) {
        connection->id = place << SERIAL_BITS | atomic_fetch_add(&next_serial, 1);
        connection->references++;
        table[place] = connection;
    }
    pthread_mutex_unlock(&table_lock);
    return place < PLACES;
}

bool connection_leave(Connection *connection) {
    pthread_mutex_lock(&table_lock);
    Connection **place = &table[connection->id >> SERIAL_BITS];
    bool is_there = *place == connection;
    if (is_there) {
        *place = NULL;
        connection->references--;
    }
    pthread_mutex_unlock(&table_lock);
    return is_there;
}

bool connection_owns(const Connection *connection, uint64_t handle) {
    return handle >> SERIAL_BITS == connection->id >> SERIAL_BITS && handle >= connection->id;
}

Connection *connection_find(uint64_t handle) {
    pthread_mutex_lock(&table_lock);
    Connection *connection = table[handle >> SERIAL_BITS];
    if (connection && connection_owns(connection, handle))
        connection->references++;
    else
        connection = NULL;
    pthread_mutex_unlock(&table_lock);
    return connection;
}

void connection_release(Connection *connection) {
    if (--connection->references > 0)
        return;
    g_clear_pointer(&connection->stream, rpc_stream_free);
    g_clear_pointer(&connection->client, rpc_client_free);
    g_clear_pointer(&connection->private_cluster, private_cluster_stop);
    pthread_mutex_destroy(&connection->wire);
    pthread_mutex_destroy(&connection->lock);
    g_byte_array_unref(connection->sent);
    g_byte_array_unref(connection->outbox);
    g_free(connection->address);
    g_free(connection);
}

uint64_t connection_new_handles(const Connection *connection, int count) {
    return (connection->id >> SERIAL_BITS << SERIAL_BITS) | atomic_fetch_add(&next_serial, count);
}

void connection_lose(Connection *connection, const char *caller, const Error *error) {
    pthread_mutex_lock(&connection->lock);
    if (!connection->failure.code) {
        error_set(&connection->failure, error->code, "%s: %s", caller, error->message);
        connection->was_reported = false;
    }
    connection->is_lost = true;
    pthread_mutex_unlock(&connection->lock);
}

char *connection_failure(Connection *connection, bool *was_reported) {
    pthread_mutex_lock(&connection->lock);
    char *text = connection->failure.code ? g_strdup(connection->failure.message) : NULL;
    *was_reported = connection->was_reported;
    connection->was_reported = text != NULL;
    pthread_mutex_unlock(&connection->lock);
    return text;
}

// With the lock held. A Request is its calls, each after a tag and a length.
static bool gather(Connection *connection, const Shoal__Call *call) {
    bool outlasts =
        call->kind == SHOAL__CALL__KIND__FREE || call->kind == SHOAL__CALL__KIND__RECOVER;
    if (connection->is_lost || (connection->failure.code && !outlasts))
        return false;
    Shoal__Request request = SHOAL__REQUEST__INIT;
    request.n_calls = 1;
    request.calls = (Shoal__Call **)&call;
    guint used = connection->outbox->len;
    g_byte_array_set_size(connection->outbox,
                          used + (guint)shoal__request__get_packed_size(&request));
    shoal__request__pack(&request, connection->outbox->data + used);
    return true;
}

// With the wire held. The calls become the message `sent`, which `last` ends unless it is NULL.
// Returns false, with no error, if that is dropped.
static bool seal_gathered(Connection *connection, const Shoal__Call *last, Error *error) {
    error->code = ERROR_NONE;
    if (!connection->stream || !rpc_stream_drain(connection->stream, error))
        return false;
    pthread_mutex_lock(&connection->lock);
    bool goes = last ? gather(connection, last) : connection->outbox->len > 0;
    if (goes) {
        GByteArray *spare = g_byte_array_set_size(connection->sent, 0);
        connection->sent = connection->outbox;
        connection->outbox = spare;
    }
    pthread_mutex_unlock(&connection->lock);
    return goes;
}

static bool send_sealed(const Connection *connection, Error *error) {
    return rpc_stream_send(connection->stream, connection->sent->data, connection->sent->len,
                           error);
}

void connection_post(Connection *connection, const char *caller, const Shoal__Call *call) {
    pthread_mutex_lock(&connection->lock);
    bool is_full = gather(connection, call) && connection->outbox->len >= GATHERED_BYTES;
    pthread_mutex_unlock(&connection->lock);
    if (!is_full)
        return;
    Error error;
    pthread_mutex_lock(&connection->wire);
    if (!(seal_gathered(connection, NULL, &error) && send_sealed(connection, &error)) && error.code)
        connection_lose(connection, caller, &error);
    pthread_mutex_unlock(&connection->wire);
}

static bool upload(RpcStream *stream, Bulk bulk, Error *error) {
    for (size_t done = 0, part; done < bulk.bytes; done += part) {
        part = MIN(bulk.bytes - done, SHOAL__CONSTANT__CONSTANT_CHUNK_BYTES);
        if (!rpc_stream_send(stream, (const char *)bulk.upload + done, part, error))
            return false;
    }
    return rpc_stream_drain(stream, error);
}

static bool download(RpcStream *stream, Bulk bulk, Error *error) {
    for (size_t done = 0; done < bulk.bytes;) {
        g_autoptr(RpcMessage) chunk = rpc_stream_receive(stream, error);
        if (!chunk)
            return false;
        if (chunk->wire_bytes > bulk.bytes - done)
            return FAIL(error, ERROR_INTERNAL, "the server has sent more than the tensor");
        rpc_raw_copy(chunk, (char *)bulk.download + done);
        done += chunk->wire_bytes;
    }
    return true;
}

// The reply says what the server's error now is, if any. Returns NULL if there is one.
static RpcMessage *ask_sealed(Connection *connection, Error *error) {
    g_autoptr(RpcMessage) raw =
        rpc_stream_ask(connection->stream, connection->sent->data, connection->sent->len, error);
    g_autoptr(RpcMessage) message =
        raw ? rpc_unpack(raw->body, &shoal__reply__descriptor, error) : NULL;
    if (!message)
        return NULL;
    const Shoal__Reply *reply = message->body;
    if (*reply->shortcut)
        rpc_stream_join_shortcut(connection->stream, reply->shortcut);
    pthread_mutex_lock(&connection->lock);
    if (reply->code && !connection->is_lost) {
        error_set(&connection->failure, (ErrorCode)reply->code, "%s", reply->text);
        connection->was_reported = false;
    } else if (!connection->is_lost) {
        connection->failure.code = ERROR_NONE;
    }
    pthread_mutex_unlock(&connection->lock);
    return reply->code ? NULL : g_steal_pointer(&message);
}

bool connection_exchange(Connection *connection, const Shoal__Call *call, Bulk bulk,
                         RpcMessage **reply) {
    Error error;
    g_autoptr(RpcMessage) message = NULL;
    pthread_mutex_lock(&connection->wire);
    bool ok = seal_gathered(connection, call, &error);
    if (ok && call->wants_reply) {
        message = ask_sealed(connection, &error);
        ok = message && (!bulk.download || download(connection->stream, bulk, &error));
    } else if (ok) {
        ok = send_sealed(connection, &error) &&
             (!bulk.upload || upload(connection->stream, bulk, &error));
    }
    if (!ok && error.code)
        connection_lose(connection, call->caller, &error);
    pthread_mutex_unlock(&connection->wire);
    if (ok && reply)
        *reply = g_steal_pointer(&message);
    return ok;
}
