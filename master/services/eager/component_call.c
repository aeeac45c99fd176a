#include "master/services/eager/component_call.h"

#include "master/services/eager/component.h"
#include "protos/tensorflow/transfer.pb-c.h"

enum {
    MOST_PULLS = 2048 // at a time, each on a thread
};

// Reference-counted, on the main thread. Each pull holds a reference.
typedef struct {
    Arena *arena;
    Client *client;
    RpcCall *call;
    const Tensorflow__Eager__RunComponentFunctionRequest *request;
    Component *component;
    EagerOp op;
    EagerValue **received;
    int awaited;
    bool *sent;
    bool is_over;
} Run;

typedef struct {
    Run *run;
    int receive;
    Callbacks *callbacks;
    RpcMessage *response; // or NULL, and an error
    Error error;
} Pull;

static void clear_run(void *run) {
    arena_free(((Run *)run)->arena);
}

static void run_release(Run *run) {
    g_rc_box_release_full(run, clear_run);
}

static void fail_run(Run *run, const Error *error) {
    run->is_over = true;
    rpc_finish(run->call, error);
    rendezvous_fail_step(run->client->rendezvous, run->client,
                         run->request->operation->func_step_id, error);
}

static bool can_send(const Run *run, int send) {
    NodeIds needs = run->component->sends.at[send].needs;
    for (int i = 0; i < needs.count; i++)
        if (!run->received[needs.at[i]])
            return false;
    return !run->sent[send];
}

static bool answer(Run *run, EagerValues results, Arena *arena, Error *error) {
    const Tensorflow__Eager__RunComponentFunctionRequest *request = run->request;
    if (!eager_wait(run->client->context, error))
        return false;
    QueueResponse response = TENSORFLOW__EAGER__QUEUE_RESPONSE__INIT;
    response.shape = ARENA_ARRAY(arena, ShapeProto *, results.count);
    for (int i = 0; i < results.count; i++) {
        HandleId id = {request->operation->id,
                       (size_t)i < request->n_output_num ? request->output_num[i] : i};
        client_keep_result(run->client, id, results.at[i], arena, &response);
    }
    run->is_over = true;
    return rpc_send(run->call, &response, NULL);
}

static bool run_phase(Run *run, const bool *sends, Arena *arena, Error *error) {
    Component *component = run->component;
    Client *client = run->client;
    bool is_last = run->awaited == 0;
    EagerOp op = run->op;
    op.is_rehearsal = !is_last;
    op.function = component_phase(component, sends, is_last, error);
    op.operands.capacity = op.operands.count; // so that a push copies them
    for (int r = 0; r < component->receives.count; r++)
        if (phase_needs(component, sends, is_last, r))
            LIST_PUSH(arena, &op.operands, run->received[r]);
    EagerValues results;
    if (!op.function || !eager_apply(client->context, &op, arena, &results, error))
        return false;
    int own = is_last ? (int)component->function->def->signature->n_output_arg : 0;
    for (int s = 0, next = own; s < component->sends.count; s++) {
        const Crossing *crossing = &component->sends.at[s].crossing;
        TransferId id = {client, run->request->operation->func_step_id, crossing->name};
        run->sent[s] |= sends[s];
        if (sends[s] && !rendezvous_send(client->rendezvous, id, client->context,
                                         results.at[next++], crossing->type, error))
            return false;
    }
    results.count = own;
    return !is_last || answer(run, results, arena, error);
}

static void proceed(Run *run) {
    g_autoptr(Arena) arena = arena_create();
    bool *sends = ARENA_ARRAY(arena, bool, run->component->sends.count);
    bool has_work = run->awaited == 0;
    for (int s = 0; s < run->component->sends.count; s++) {
        sends[s] = can_send(run, s);
        has_work |= sends[s];
    }
    Error error;
    if (has_work && !run_phase(run, sends, arena, &error))
        fail_run(run, &error);
}

static void take_pulled(void *data) {
    Pull *pull = data;
    Run *run = pull->run;
    server_attend(run->client->server, run->call);
    if (!run->is_over && pull->response) {
        const Tensorflow__RecvTensorResponse *response = pull->response->body;
        run->received[pull->receive] = client_take_tensor(run->client, response->tensor,
                                                          pull->response, run->arena, &pull->error);
        run->awaited--;
    }
    if (!run->is_over && run->received[pull->receive])
        proceed(run);
    else if (!run->is_over)
        fail_run(run, &pull->error);
    g_clear_pointer(&pull->response, rpc_message_release);
    callbacks_release(pull->callbacks);
    run_release(run);
    g_free(pull);
}

// On a thread of the pool. It reads only what does not change.
static void pull_tensor(void *data, void *server) {
    Pull *pull = data;
    const Run *run = pull->run;
    pull->response = callbacks_pull(pull->callbacks, run->request->operation->func_step_id,
                                    &run->component->receives.at[pull->receive].crossing, run->call,
                                    &pull->error);
    server_post(server, take_pulled, pull);
}

// All at once, since the client may make them in any order.
static void start_pulls(Run *run) {
    static GThreadPool *pool;
    if (!pool)
        pool = g_thread_pool_new(pull_tensor, run->client->server, MOST_PULLS, false, NULL);
    for (int r = 0; r < run->component->receives.count; r++) {
        Pull *pull = g_new0(Pull, 1);
        pull->run = g_rc_box_acquire(run);
        pull->receive = r;
        pull->callbacks = callbacks_retain(run->client->callbacks);
        g_thread_pool_push(pool, pull, NULL);
    }
}

static Component *find_component(Client *client, const char *name, Error *error) {
    EagerFunction *function = g_hash_table_lookup(eager_functions(client->context), name);
    Component *component = g_hash_table_lookup(client->components, name);
    if (!function) {
        error_set(error, ERROR_NOT_FOUND, "no function '%.200s' is registered", name);
        return NULL;
    }
    if (component && component->function == function)
        return component;
    component = component_create(function, error);
    if (component)
        g_hash_table_insert(client->components, g_strdup(name), component);
    return component;
}

static bool prepare(Run *run, RpcMessage *message, Error *error) {
    const Operation *operation = run->request->operation;
    run->component = find_component(run->client, operation->name, error);
    if (!run->component ||
        !client_read_op(run->client, operation, message, run->arena, &run->op, error))
        return false;
    arena_adopt(run->arena, component_retain(run->component), (GDestroyNotify)component_release);
    run->awaited = run->component->receives.count;
    run->received = ARENA_ARRAY(run->arena, EagerValue *, run->awaited);
    run->sent = ARENA_ARRAY(run->arena, bool, run->component->sends.count);
    return run->awaited <= MOST_PULLS ||
           FAIL(error, ERROR_EXHAUSTED,
                "the function needs more than %d tensors from the client; " BUILD_INSIDE_DEVICE,
                MOST_PULLS);
}

bool component_call(Client *client, RpcCall *call, RpcMessage *request, Error *error) {
    const Tensorflow__Eager__RunComponentFunctionRequest *asked = request->body;
    if (!asked->operation)
        return FAIL(error, ERROR_INVALID, "the request has no operation");
    Run *run = g_rc_box_new(Run);
    *run = (Run){arena_create(), client_retain(client), rpc_call_retain(call), asked};
    arena_adopt(run->arena, client, (GDestroyNotify)client_release);
    arena_adopt(run->arena, call, (GDestroyNotify)rpc_call_release);
    arena_adopt(run->arena, rpc_message_retain(request), (GDestroyNotify)rpc_message_release);
    if (prepare(run, request, error)) {
        start_pulls(run);
        proceed(run);
    } else {
        fail_run(run, error);
    }
    run_release(run);
    return true;
}
