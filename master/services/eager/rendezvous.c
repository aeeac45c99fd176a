#include "master/services/eager/rendezvous.h"

#include "protos/tensorflow/transfer.pb-c.h"

#include <inttypes.h>
#include <string.h>

enum {
    KEY_FIELDS = 5,
    NAME_FIELD = 3,
    CANCELLATION_CHECK_MICROSECONDS = 50000,
};

struct Rendezvous {
    GMutex lock;
    GCond changed;
    GHashTable *meetings; // from "STEP;NAME;MOMENT", or from "STEP" for the failure of all of it
};

// It has a call, or else a response or a failure.
typedef struct {
    int64_t step;
    const void *sender;
    RpcCall *call;
    RpcMessage *response;
    Error *failure;
} Meeting;

static void meeting_free(void *data) {
    Meeting *meeting = data;
    if (meeting->call) {
        rpc_cancel(meeting->call, "the tensor will not be sent"); // unless it has been
        rpc_call_release(meeting->call);
    }
    g_clear_pointer(&meeting->response, rpc_message_release);
    g_free(meeting->failure);
    g_free(meeting);
}

Rendezvous *rendezvous_create(void) {
    Rendezvous *rendezvous = g_new(Rendezvous, 1);
    rendezvous->meetings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, meeting_free);
    g_mutex_init(&rendezvous->lock);
    g_cond_init(&rendezvous->changed);
    return rendezvous;
}

static char *key_for(int64_t step, const char *name) {
    return g_strdup_printf("%" PRId64 ";%s", step, name);
}

// With the lock held. NULL unless the step has failed.
static const Meeting *failure_of(const Rendezvous *rendezvous, int64_t step) {
    g_autofree char *key = g_strdup_printf("%" PRId64, step);
    return g_hash_table_lookup(rendezvous->meetings, key);
}

static void arrive(Rendezvous *rendezvous, const char *name, Meeting half) {
    g_autofree char *key = key_for(half.step, name);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rendezvous->lock);
    Meeting *other = g_hash_table_lookup(rendezvous->meetings, key);
    const Meeting *failed = failure_of(rendezvous, half.step);
    if (failed && half.call)
        rpc_finish(half.call, failed->failure);
    Meeting *own = g_memdup2(&half, sizeof half);
    if (!other || !other->call == !own->call) {
        g_hash_table_insert(rendezvous->meetings, g_steal_pointer(&key), own);
        g_cond_broadcast(&rendezvous->changed);
        return;
    }
    g_autoptr(RpcCall) call =
        own->call ? g_steal_pointer(&own->call) : g_steal_pointer(&other->call);
    const Meeting *sent = half.call ? other : own;
    if (sent->failure)
        rpc_finish(call, sent->failure);
    else
        rpc_send(call, sent->response->body, sent->response);
    meeting_free(own);
    g_hash_table_remove(rendezvous->meetings, key);
}

void rendezvous_refuse(Rendezvous *rendezvous, TransferId id, const Error *error) {
    g_autofree char *name = transfer_name(id.name, id.moment);
    arrive(rendezvous, name,
           (Meeting){id.step, id.sender, .failure = g_memdup2(error, sizeof *error)});
}

bool rendezvous_send(Rendezvous *rendezvous, TransferId id, EagerContext *context,
                     EagerValue *value, DataType type, Error *error) {
    g_autoptr(RpcMessage) message = rpc_message_create();
    Arena *arena = message->arena;
    g_autofree char *name = transfer_name(id.name, id.moment);
    HostValue contents = {0};
    if (value && !eager_fetch(context, value, arena, &contents, error)) {
        rendezvous_refuse(rendezvous, id, error);
        return false;
    }
    Tensorflow__RecvTensorResponse response = TENSORFLOW__RECV_TENSOR_RESPONSE__INIT;
    response.is_dead = !value;
    if (value)
        response.tensor = contents.strings ? strings_to_proto(arena, contents.strings)
                                           : tensor_to_proto(arena, contents.tensor, type);
    message->body = arena_copy(arena, &response, sizeof response);
    arrive(rendezvous, name, (Meeting){id.step, id.sender, .response = g_steal_pointer(&message)});
    return true;
}

bool rendezvous_ask(Rendezvous *rendezvous, RpcCall *call, int64_t step, const char *key,
                    Error *error) {
    g_auto(GStrv) fields = g_strsplit(key, ";", KEY_FIELDS + 1);
    if (g_strv_length(fields) != KEY_FIELDS)
        return FAIL(error, ERROR_INVALID, "'%.200s' is not a rendezvous key", key);
    g_autofree char *name = g_strjoinv(";", fields + NAME_FIELD);
    arrive(rendezvous, name, (Meeting){step, .call = rpc_call_retain(call)});
    return true;
}

RpcMessage *rendezvous_await(Rendezvous *rendezvous, TransferId id, const RpcCall *on_behalf,
                             Error *error) {
    g_autofree char *name = transfer_name(id.name, id.moment);
    g_autofree char *key = key_for(id.step, name);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rendezvous->lock);
    while (rpc_still_wanted(on_behalf, error)) {
        Meeting *sent = g_hash_table_lookup(rendezvous->meetings, key);
        if (sent && sent->response) {
            RpcMessage *response = g_steal_pointer(&sent->response);
            g_hash_table_remove(rendezvous->meetings, key);
            return response;
        }
        const Meeting *failed = failure_of(rendezvous, id.step);
        if (failed) {
            *error = *failed->failure;
            break;
        }
        g_cond_wait_until(&rendezvous->changed, &rendezvous->lock,
                          g_get_monotonic_time() + CANCELLATION_CHECK_MICROSECONDS);
    }
    return NULL;
}

void rendezvous_fail_step(Rendezvous *rendezvous, const void *sender, int64_t step,
                          const Error *error) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rendezvous->lock);
    GHashTableIter each;
    g_hash_table_iter_init(&each, rendezvous->meetings);
    for (const Meeting *meeting; g_hash_table_iter_next(&each, NULL, (void **)&meeting);)
        if (meeting->step == step && meeting->call)
            rpc_finish(meeting->call, error);
    Meeting failed = {step, sender, .failure = g_memdup2(error, sizeof *error)};
    g_hash_table_insert(rendezvous->meetings, g_strdup_printf("%" PRId64, step),
                        g_memdup2(&failed, sizeof failed));
}

static gboolean is_of_step(void *key G_GNUC_UNUSED, void *meeting, void *step) {
    return ((const Meeting *)meeting)->step == *(const int64_t *)step;
}

void rendezvous_end_step(Rendezvous *rendezvous, int64_t step) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rendezvous->lock);
    g_hash_table_foreach_remove(rendezvous->meetings, is_of_step, &step);
}

static gboolean is_from(void *key G_GNUC_UNUSED, void *meeting, void *sender) {
    return ((const Meeting *)meeting)->sender == sender;
}

void rendezvous_forget(Rendezvous *rendezvous, const void *sender) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rendezvous->lock);
    g_hash_table_foreach_remove(rendezvous->meetings, is_from, (void *)sender);
}

static gboolean is_abandoned(void *key G_GNUC_UNUSED, void *meeting, void *error) {
    const RpcCall *call = ((const Meeting *)meeting)->call;
    return call && !rpc_still_wanted(call, error);
}

void rendezvous_sweep(Rendezvous *rendezvous) {
    Error ignored;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rendezvous->lock);
    g_hash_table_foreach_remove(rendezvous->meetings, is_abandoned, &ignored);
}
