#include "common/rpc/shortcut.h"
#include "common/rpc/transport.h"

#include <stdatomic.h>
#include <string.h>

enum {
    // A stream is not read further while so much of it waits to be handled.
    MOST_WAITING_REQUESTS = 1024,
    MOST_WAITING_BYTES = 256 << 20,
    // Clients refuse more than 8 KiB of metadata, and escaping can triple a message.
    LONGEST_STATUS = 2500,
};

// Each operation in progress holds a reference.
struct RpcCall {
    grpc_call *handle;
    RpcFacts facts;
    void *state;
    const RpcHooks *hooks;
    Completion on_received, on_sent, on_closed;
    grpc_byte_buffer *incoming;
    int closed_early;
    atomic_bool cancelled;

    GMutex lock; // for the rest
    GQueue outbox;
    grpc_byte_buffer *outgoing;
    bool sending, headers_sent, finished, status_sent;
    grpc_slice status;
    int waiting_requests;
    size_t waiting_bytes;
    bool paused;
    bool has_ended;             // the stream of requests
    uint64_t received_requests; // by the stream itself
    Shortcut *shortcut;         // or NULL
};

RpcCall *rpc_call_retain(RpcCall *call) {
    return g_atomic_rc_box_acquire(call);
}

static void clear_call(void *data) {
    RpcCall *call = data;
    g_queue_clear_full(&call->outbox, (GDestroyNotify)grpc_byte_buffer_destroy);
    grpc_slice_unref(call->status);
    g_clear_pointer(&call->shortcut, shortcut_free);
    grpc_call_unref(call->handle);
    g_mutex_clear(&call->lock);
}

void rpc_call_release(RpcCall *call) {
    g_atomic_rc_box_release_full(call, clear_call);
}

const RpcFacts *rpc_facts(const RpcCall *call) {
    return &call->facts;
}

void rpc_set_step(RpcCall *call, int64_t step) {
    call->facts.step = step;
}

static bool is_stream(const RpcCall *call) {
    return call->facts.method->ended != NULL;
}

static void start(RpcCall *call, const grpc_op *ops, size_t count, Completion *completion) {
    rpc_call_retain(call);
    grpc_call_error outcome = grpc_call_start_batch(call->handle, ops, count, completion, NULL);
    g_assert(outcome == GRPC_CALL_OK);
}

// With the lock held. gRPC takes one message at a time.
static void send_next(RpcCall *call) {
    if (call->sending || call->status_sent || (!call->finished && call->outbox.length == 0))
        return;
    grpc_op ops[3] = {0};
    size_t count = 0;
    if (!call->headers_sent)
        ops[count++].op = GRPC_OP_SEND_INITIAL_METADATA;
    call->outgoing = g_queue_pop_head(&call->outbox);
    if (call->outgoing)
        ops[count++] =
            (grpc_op){GRPC_OP_SEND_MESSAGE, call->outbox.length > 0 ? GRPC_WRITE_BUFFER_HINT : 0,
                      .data.send_message = {call->outgoing}};
    call->status_sent = call->finished && call->outbox.length == 0;
    if (call->status_sent)
        ops[count++] =
            (grpc_op){GRPC_OP_SEND_STATUS_FROM_SERVER,
                      .data.send_status_from_server = {.status = (grpc_status_code)call->facts.code,
                                                       .status_details = &call->status}};
    call->sending = call->headers_sent = true;
    start(call, ops, count, &call->on_sent);
}

static void on_sent(void *subject, bool ok G_GNUC_UNUSED) {
    g_autoptr(RpcCall) call = subject;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&call->lock);
    g_clear_pointer(&call->outgoing, grpc_byte_buffer_destroy);
    call->sending = false;
    send_next(call);
}

static void post(RpcCall *call, grpc_byte_buffer *buffer) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&call->lock);
    if (call->finished) {
        grpc_byte_buffer_destroy(buffer);
        return;
    }
    call->facts.sent_bytes += (int64_t)grpc_byte_buffer_length(buffer);
    call->finished = !is_stream(call);
    if (call->shortcut && shortcut_answer(call->shortcut, buffer)) {
        grpc_byte_buffer_destroy(buffer);
        return;
    }
    g_queue_push_tail(&call->outbox, buffer);
    send_next(call);
}

bool rpc_send(RpcCall *call, const void *body, RpcMessage *owner) {
    Error error;
    grpc_byte_buffer *buffer = rpc_pack(body, owner, &error);
    if (buffer)
        post(call, buffer);
    else
        rpc_finish(call, &error);
    return true;
}

void rpc_send_raw(RpcCall *call, const void *data, size_t bytes, RpcMessage *owner) {
    post(call, rpc_raw_pack(data, bytes, owner));
}

void rpc_finish(RpcCall *call, const Error *error) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&call->lock);
    if (call->finished)
        return;
    call->finished = true;
    if (error) {
        g_autofree char *text =
            g_utf8_make_valid(error->message, (gssize)strnlen(error->message, LONGEST_STATUS));
        call->facts.code = error->code;
        call->status = grpc_slice_from_copied_string(text);
    }
    send_next(call);
}

void rpc_cancel(RpcCall *call, const char *reason) {
    call->cancelled = true;
    Error error;
    error_set(&error, ERROR_CANCELLED, "%s", reason);
    rpc_finish(call, &error);
}

bool rpc_still_wanted(const RpcCall *call, Error *error) {
    return !call->cancelled ||
           FAIL(error, ERROR_CANCELLED, "the call was cancelled, or its deadline has passed");
}

static void on_closed(void *subject, bool ok) {
    g_autoptr(RpcCall) call = subject;
    g_mutex_lock(&call->lock);
    // gRPC also counts an error status as a cancellation.
    if (!ok || (call->closed_early && call->facts.code == ERROR_NONE)) {
        call->cancelled = call->finished = call->status_sent = true;
        call->facts.code = ERROR_CANCELLED;
    }
    g_mutex_unlock(&call->lock);
    if (call->facts.method)
        call->hooks->over(call->hooks->context, call);
}

static void receive(RpcCall *call) {
    grpc_op op = {GRPC_OP_RECV_MESSAGE, .data.recv_message = {&call->incoming}};
    start(call, &op, 1, &call->on_received);
}

// With the lock held.
static void read_on_if_room(RpcCall *call) {
    if (call->paused && call->waiting_requests < MOST_WAITING_REQUESTS &&
        call->waiting_bytes < MOST_WAITING_BYTES) {
        call->paused = false;
        receive(call);
    }
}

// With the lock held.
static void count_in(RpcCall *call, const RpcMessage *request) {
    call->facts.received_bytes += (int64_t)request->wire_bytes;
    call->waiting_requests++;
    call->waiting_bytes += request->wire_bytes;
    if (call->shortcut) // the client has joined by now, if it can
        shortcut_withdraw_invitation(call->shortcut);
}

static void note_received(RpcCall *call, const RpcMessage *request) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&call->lock);
    count_in(call, request);
    call->received_requests++;
    call->paused = is_stream(call);
    read_on_if_room(call);
}

// Returns whether the call is still open.
static bool count_out(RpcCall *call, const RpcMessage *request) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&call->lock);
    call->waiting_requests--;
    call->waiting_bytes -= request->wire_bytes;
    read_on_if_room(call);
    return !call->finished;
}

const char *rpc_offer_shortcut(RpcCall *call) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&call->lock);
    if (!call->shortcut)
        call->shortcut = shortcut_create();
    return call->shortcut ? shortcut_invitation(call->shortcut) : "";
}

void rpc_watch_shortcut(RpcCall *call, bool is_watched) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&call->lock);
    if (call->shortcut)
        shortcut_set_watched(call->shortcut, is_watched);
}

bool rpc_poll_shortcut(RpcCall *call) {
    g_mutex_lock(&call->lock);
    bool may_take =
        call->shortcut && call->waiting_requests == 0 && !call->finished && !call->has_ended;
    RpcMessage *request = may_take ? shortcut_take(call->shortcut, call->received_requests) : NULL;
    if (request) {
        count_in(call, request);
        // Under the lock, so that it cannot fall behind the stream's end.
        call->hooks->defer(call->hooks->context, rpc_call_retain(call), request);
    }
    g_mutex_unlock(&call->lock);
    return request != NULL;
}

static void note_end(RpcCall *call) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&call->lock);
    call->has_ended = true;
}

void rpc_deliver(RpcCall *call, RpcMessage *request) {
    const RpcMethod *method = call->facts.method;
    Error error;
    if (!request) {
        method->ended(call->state, call);
    } else {
        if (count_out(call, request) && !method->handle(call->state, call, request, &error))
            rpc_finish(call, &error);
        rpc_message_release(request);
    }
    rpc_call_release(call);
}

static RpcMessage *read_request(RpcCall *call, Error *error) {
    const ProtobufCMessageDescriptor *descriptor = call->facts.method->request;
    error->code = ERROR_NONE;
    return descriptor ? rpc_unpack(call->incoming, descriptor, error)
                      : rpc_raw_message(g_steal_pointer(&call->incoming));
}

static void on_received(void *subject, bool ok) {
    RpcCall *call = subject;
    const RpcMethod *method = call->facts.method;
    bool arrived = ok && call->incoming;
    Error error;
    RpcMessage *request = arrived ? read_request(call, &error) : NULL;
    g_clear_pointer(&call->incoming, grpc_byte_buffer_destroy);
    if (request) {
        note_received(call, request);
    } else if (arrived || !is_stream(call)) {
        if (!arrived)
            error_set(&error, ERROR_INVALID, "%s got no request", method->name);
        rpc_finish(call, &error);
    }
    if (!request)
        note_end(call);
    if (request && method->intercept && method->intercept(call->state, call, request))
        g_clear_pointer(&request, rpc_message_release);
    if (!request && !is_stream(call))
        rpc_call_release(call);
    else if (method->immediate)
        rpc_deliver(call, request);
    else
        call->hooks->defer(call->hooks->context, call, request);
}

void call_begin(grpc_call *handle, RpcFacts facts, void *state, const RpcHooks *hooks,
                const Error *refusal) {
    g_autoptr(RpcCall) call = g_atomic_rc_box_new0(RpcCall);
    *call = (RpcCall){handle,
                      facts,
                      state,
                      hooks,
                      {on_received, call},
                      {on_sent, call},
                      {on_closed, call},
                      .status = grpc_empty_slice()};
    g_mutex_init(&call->lock);
    grpc_op op = {GRPC_OP_RECV_CLOSE_ON_SERVER, .data.recv_close_on_server = {&call->closed_early}};
    start(call, &op, 1, &call->on_closed);
    if (refusal)
        rpc_finish(call, refusal);
    else
        receive(call);
}
