#include "common/rpc/stream.h"

#include "common/rpc/shortcut.h"
#include "common/rpc/transport.h"
#include "protos/grpc/health.pb-c.h"

#include <sched.h>
#include <stdatomic.h>

// A small step's answer comes sooner than a sleeping thread wakes. After a slower one the thread
// sleeps at once, since the workers may want its core.
enum {
    WATCH_MICROSECONDS = 150
};

// Shares of the timeout: the silence before the server is asked, and the time for its answer.
static const double silent_share = 0.25, answer_share = 0.7;

struct RpcStream {
    RpcClient *client;
    double timeout_seconds;
    grpc_completion_queue *queue;
    grpc_call *call;

    // Whether each batch of operations is in progress. Their addresses are the tags.
    bool is_greeting, is_sending, is_receiving, is_open;
    bool is_broken; // one has failed, and the status will say why
    bool was_slow;  // the latest wait

    Shortcut *shortcut; // or NULL
    uint64_t sent_messages;
    atomic_bool is_cancelled;

    grpc_metadata token;
    grpc_metadata_array headers, trailers;
    grpc_byte_buffer *outgoing, *incoming;
    grpc_status_code code;
    grpc_slice details;
    Error failure;
};

static void start(RpcStream *stream, const grpc_op *ops, size_t count, bool *in_progress) {
    *in_progress =
        grpc_call_start_batch(stream->call, ops, count, in_progress, NULL) == GRPC_CALL_OK;
    stream->is_broken |= !*in_progress;
}

RpcStream *rpc_stream_open(RpcClient *client, const char *path, double timeout_seconds) {
    RpcStream *stream = g_new(RpcStream, 1);
    *stream = (RpcStream){client, timeout_seconds, grpc_completion_queue_create_for_next(NULL),
                          .details = grpc_empty_slice()};
    grpc_op greeting;
    stream->call = client_begin_call(client, stream->queue, path, 0, &stream->token, &greeting);
    grpc_op ending[] = {
        {GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata = {&stream->headers}},
        {GRPC_OP_RECV_STATUS_ON_CLIENT,
         .data.recv_status_on_client = {&stream->trailers, &stream->code, &stream->details}},
    };
    start(stream, &greeting, 1, &stream->is_greeting);
    start(stream, ending, G_N_ELEMENTS(ending), &stream->is_open);
    return stream;
}

static bool take_event(RpcStream *stream, gpr_timespec deadline) {
    grpc_event event = grpc_completion_queue_next(stream->queue, deadline, NULL);
    if (event.type != GRPC_OP_COMPLETE)
        return false;
    *(bool *)event.tag = false;
    stream->is_broken |= !event.success;
    return true;
}

static bool take_ready_event(RpcStream *stream) {
    return take_event(stream, gpr_inf_past(GPR_CLOCK_MONOTONIC));
}

void rpc_stream_cancel(RpcStream *stream) {
    stream->is_cancelled = true;
    grpc_call_cancel(stream->call, NULL);
}

void rpc_stream_free(RpcStream *stream) {
    rpc_stream_cancel(stream);
    while (stream->is_greeting || stream->is_sending || stream->is_receiving || stream->is_open)
        take_event(stream, deadline_after(0));
    grpc_byte_buffer_destroy(stream->outgoing);
    grpc_byte_buffer_destroy(stream->incoming);
    grpc_metadata_array_destroy(&stream->headers);
    grpc_metadata_array_destroy(&stream->trailers);
    grpc_slice_unref(stream->details);
    g_clear_pointer(&stream->shortcut, shortcut_free);
    grpc_call_unref(stream->call);
    grpc_completion_queue_destroy(stream->queue);
    g_free(stream);
}

// Any answer will do, a refusal too.
static bool server_answers(const RpcStream *stream) {
    Health__HealthCheckRequest request = HEALTH__HEALTH_CHECK_REQUEST__INIT;
    RpcQuestion question = {"/grpc.health.v1.Health/Check", &request,
                            &health__health_check_response__descriptor,
                            stream->timeout_seconds * answer_share};
    Error error;
    g_autoptr(RpcMessage) answer = rpc_ask(stream->client, &question, &error);
    return answer || error.code != ERROR_TIMEOUT;
}

static void await(RpcStream *stream, const bool *in_progress) {
    int64_t end = g_get_monotonic_time() + WATCH_MICROSECONDS;
    while (*in_progress && !stream->was_slow && g_get_monotonic_time() < end)
        if (!take_ready_event(stream))
            sched_yield(); // the server may share this core
    while (*in_progress && !stream->failure.code) {
        if (take_event(stream, deadline_after(stream->timeout_seconds * silent_share)) ||
            server_answers(stream) || take_ready_event(stream))
            continue;
        error_set(&stream->failure, ERROR_TIMEOUT, "%s has not answered for %g s (see --timeout)",
                  stream->client->target, stream->timeout_seconds);
        rpc_stream_cancel(stream);
    }
    stream->was_slow = g_get_monotonic_time() > end;
}

static bool check(RpcStream *stream, Error *error) {
    if (stream->is_broken && !stream->failure.code)
        await(stream, &stream->is_open);
    if (stream->is_broken && !stream->failure.code && stream->code != GRPC_STATUS_OK)
        client_explain(stream->client, stream->code, stream->details, &stream->failure);
    if (stream->is_broken && !stream->failure.code)
        error_set(&stream->failure, ERROR_UNAVAILABLE, "%s hung up", stream->client->target);
    if (stream->failure.code)
        *error = stream->failure;
    return !stream->failure.code;
}

bool rpc_stream_drain(RpcStream *stream, Error *error) {
    if (stream->is_sending && !stream->failure.code)
        await(stream, &stream->is_sending);
    return check(stream, error);
}

bool rpc_stream_send(RpcStream *stream, const void *data, size_t bytes, Error *error) {
    if (!rpc_stream_drain(stream, error))
        return false;
    grpc_byte_buffer_destroy(stream->outgoing);
    stream->outgoing = rpc_raw_pack(data, bytes, NULL);
    grpc_op op = {GRPC_OP_SEND_MESSAGE, GRPC_WRITE_THROUGH,
                  .data.send_message = {stream->outgoing}};
    start(stream, &op, 1, &stream->is_sending);
    stream->sent_messages++;
    return true;
}

RpcMessage *rpc_stream_receive(RpcStream *stream, Error *error) {
    if (!check(stream, error))
        return NULL;
    grpc_op op = {GRPC_OP_RECV_MESSAGE, .data.recv_message = {&stream->incoming}};
    start(stream, &op, 1, &stream->is_receiving);
    await(stream, &stream->is_receiving);
    stream->is_broken |= !stream->is_receiving && !stream->incoming;
    return rpc_stream_drain(stream, error) ? rpc_raw_message(g_steal_pointer(&stream->incoming))
                                           : NULL;
}

void rpc_stream_join_shortcut(RpcStream *stream, const char *invitation) {
    if (!stream->shortcut)
        stream->shortcut = shortcut_join(invitation);
}

RpcMessage *rpc_stream_ask(RpcStream *stream, const void *data, size_t bytes, Error *error) {
    if (!rpc_stream_drain(stream, error))
        return NULL;
    Passage passage = {0};
    int64_t deadline = g_get_monotonic_time() + WATCH_MICROSECONDS;
    if (stream->shortcut && !stream->was_slow && !stream->is_cancelled)
        passage = shortcut_ask(stream->shortcut, data, bytes, stream->sent_messages, deadline);
    if (passage.answer)
        return passage.answer;
    stream->was_slow |= g_get_monotonic_time() >= deadline;
    if (!passage.was_taken && !rpc_stream_send(stream, data, bytes, error))
        return NULL;
    RpcMessage *answer = rpc_stream_receive(stream, error);
    stream->was_slow = g_get_monotonic_time() > deadline;
    return answer;
}
