#include "master/services/eager/client.h"

#include "master/services/eager/component.h"

#include <string.h>

Client *client_create(Server *server, Rendezvous *rendezvous, EagerCounts *retired, uint64_t id) {
    Client *client = g_rc_box_new(Client);
    *client = (Client){
        .id = id,
        .server = server,
        .rendezvous = rendezvous,
        .retired = retired,
        .handles = handles_create(),
        .listing = roster_enter(server_roster(server), "eager"),
        .components = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                            (GDestroyNotify)component_release),
        .tasks = g_ptr_array_new_with_free_func(g_free),
        .handovers =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)eager_release),
        .removals = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .late_releases = g_array_new(false, false, sizeof(HandleId)),
    };
    client->context =
        eager_create(server_workers(server), &server_options(server)->target, &client->counts);
    return client;
}

Client *client_retain(Client *client) {
    return g_rc_box_acquire(client);
}

static void clear_client(void *data) {
    Client *client = data;
    rendezvous_end_step(client->rendezvous, (int64_t)client->id);
    rendezvous_forget(client->rendezvous, client);
    g_clear_pointer(&client->callbacks, callbacks_release);
    g_hash_table_unref(client->components);
    g_hash_table_unref(client->handles);
    g_ptr_array_unref(client->tasks);
    g_hash_table_unref(client->handovers);
    g_hash_table_unref(client->removals);
    g_array_unref(client->late_releases);
    eager_free(client->context);
    eager_counts_add(client->retired, client->counts);
    listing_remove(client->listing);
}

void client_release(Client *client) {
    g_rc_box_release_full(client, clear_client);
}

void client_add_task(Client *client, const Tensorflow__ServerDef *task) {
    g_autofree char *name =
        g_strdup_printf("/job:%s/replica:0/task:%d/", task->job_name, task->task_index);
    if (!client_is_served_as(client, name))
        g_ptr_array_add(client->tasks, g_steal_pointer(&name));
}

bool client_is_served_as(const Client *client, const char *device) {
    for (guint i = 0; i < client->tasks->len; i++)
        if (g_str_has_prefix(device, client->tasks->pdata[i]))
            return true;
    return false;
}

bool client_is_busy(const Client *client) {
    return server_is_using(client->server, client);
}

void client_attend(Client *client, RpcCall *call) {
    server_attend(client->server, call);
    for (Error ignored; client_is_busy(client);)
        server_wait(client->server, &ignored);
    for (guint i = 0; i < client->late_releases->len; i++)
        handles_drop(client->handles, g_array_index(client->late_releases, HandleId, i));
    g_array_set_size(client->late_releases, 0);
    server_allow_pauses(client->server, call ? client : NULL);
}

void client_drop_handle(Client *client, HandleId id) {
    if (client_is_busy(client))
        g_array_append_val(client->late_releases, id);
    else
        handles_drop(client->handles, id);
}

static void refuse_local_variable(Error *error) {
    error_set(error, ERROR_UNSUPPORTED,
              "the cluster cannot use a variable that lives in the client; " BUILD_INSIDE_DEVICE);
}

EagerValue *client_take_tensor(Client *client, const TensorProto *proto, RpcMessage *message,
                               Error *error) {
    if (proto->dtype == TENSORFLOW__DATA_TYPE__DT_RESOURCE) {
        refuse_local_variable(error);
        return NULL;
    }
    if (proto->dtype == TENSORFLOW__DATA_TYPE__DT_STRING) {
        const Strings *strings = strings_from_proto(message->arena, proto, error);
        return strings ? eager_strings(client->context, strings, error) : NULL;
    }
    const Tensor *tensor = whole_tensor_from_proto(message->arena, proto, error);
    return tensor ? eager_tensor(client->context, tensor, rpc_message_retain(message),
                                 (GDestroyNotify)rpc_message_release)
                  : NULL;
}

// It is held until `arena` is freed.
static EagerValue *take_for_now(Client *client, const TensorProto *proto, RpcMessage *message,
                                Arena *arena, Error *error) {
    EagerValue *value = client_take_tensor(client, proto, message, error);
    if (value)
        arena_adopt(arena, value, (GDestroyNotify)eager_release);
    return value;
}

static EagerValue *read_operand(Client *client, const Tensorflow__Eager__Operation__Input *input,
                                RpcMessage *message, Arena *arena, Error *error) {
    if (input->item_case == TENSORFLOW__EAGER__OPERATION__INPUT__ITEM_TENSOR)
        return take_for_now(client, input->tensor, message, arena, error);
    if (input->item_case != TENSORFLOW__EAGER__OPERATION__INPUT__ITEM_REMOTE_HANDLE) {
        error_set(error, ERROR_INVALID, "it is empty");
        return NULL;
    }
    EagerValue *value = handles_find(client->handles, id_of_handle(input->remote_handle), error);
    const char *device = input->remote_handle->device;
    if (value)
        arena_adopt(arena, eager_hold(value), (GDestroyNotify)eager_release);
    else if (input->remote_handle->dtype == TENSORFLOW__DATA_TYPE__DT_RESOURCE)
        refuse_local_variable(error);
    else if (*device && !client_is_served_as(client, device))
        error_set(error, ERROR_UNSUPPORTED, "it lives on %.200s; " BUILD_INSIDE_DEVICE, device);
    else if (client->failure.code && input->remote_handle->op_id >= client->failed_op)
        *error = client->failure;
    return value;
}

bool client_read_op(Client *client, const Operation *operation, RpcMessage *message, Arena *arena,
                    EagerOp *op, Error *error) {
    *op = (EagerOp){operation->name, operation->attrs, operation->n_attrs};
    place_op(op, operation->device, arena);
    for (size_t i = 0; i < operation->n_op_inputs; i++) {
        EagerValue *operand = read_operand(client, operation->op_inputs[i], message, arena, error);
        if (!operand)
            return FAIL_IN(error, "input %zu of %.200s", i, operation->name);
        LIST_PUSH(arena, &op->operands, operand);
    }
    return true;
}

void client_keep_result(Client *client, HandleId id, EagerValue *result, Arena *arena,
                        QueueResponse *response) {
    handles_put(client->handles, id, result);
    response->shape[response->n_shape++] = shape_to_proto(arena, eager_shape(result));
}

// What `.numpy()` sends. A failure goes to the call that waits for the tensor, and not to the
// stream, whose end would lose the ops behind it. So does the lack of the operand: a client may ask
// for a failed op's result on a new stream, just before it hears of the failure.
static bool send_operand(Client *client, const Operation *operation, RpcMessage *message,
                         Arena *arena, Error *error) {
    if (operation->n_op_inputs != 1)
        return FAIL(error, ERROR_INVALID, "_Send takes one input");
    Crossing crossing = crossing_of((AttrMap){operation->attrs, operation->n_attrs}, arena);
    EagerValue *value = read_operand(client, operation->op_inputs[0], message, arena, error);
    TransferId id = {client, (int64_t)client->id, crossing.name};
    if (client_is_served_as(client, crossing.to)) {
        if (value)
            g_hash_table_insert(client->handovers, g_strdup(crossing.name), eager_hold(value));
        return value != NULL;
    }
    if (value)
        rendezvous_send(client->rendezvous, id, client->context, value, crossing.type, error);
    else
        rendezvous_refuse(client->rendezvous, id, error);
    return true;
}

// Between two of this server's tasks a tensor stays on the workers, and its receipt becomes an
// Identity. The client asks for that only once the send has been answered.
static bool take_handover(Client *client, const char *device, EagerOp *op, Arena *arena,
                          Error *error) {
    Crossing crossing = crossing_of((AttrMap){op->attributes, op->attribute_count}, arena);
    EagerValue *value = g_hash_table_lookup(client->handovers, crossing.name);
    if (!value && client_is_served_as(client, crossing.from))
        return FAIL(error, ERROR_INVALID, "the tensor from %.200s was not sent", crossing.from);
    if (!value)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "Shoal takes tensors only from its client, not from another server");
    arena_adopt(arena, eager_hold(value), (GDestroyNotify)eager_release);
    g_hash_table_remove(client->handovers, crossing.name);
    *op = (EagerOp){"Identity"};
    LIST_PUSH(arena, &op->operands, value);
    place_op(op, device, arena);
    return true;
}

static bool perform_operation(Client *client, const Operation *operation, RpcMessage *message,
                              Arena *arena, QueueResponse *response, Error *error) {
    if (is_send(operation->name))
        return send_operand(client, operation, message, arena, error);
    EagerOp op;
    if (!client_read_op(client, operation, message, arena, &op, error))
        return false;
    if (is_receive(op.name) && !take_handover(client, operation->device, &op, arena, error))
        return false;
    if (strcmp(op.name, "DestroyResourceOp") == 0) // a variable goes with its last handle
        return true;
    if (strcmp(op.name, "SyncDevice") == 0)
        return eager_wait(client->context, error);
    EagerValues results;
    if (!eager_apply(client->context, &op, arena, &results, error))
        return false;
    response->shape = ARENA_ARRAY(arena, ShapeProto *, results.count);
    for (int i = 0; i < results.count; i++)
        client_keep_result(client, (HandleId){operation->id, i}, results.at[i], arena, response);
    return true;
}

static bool take_tensors(Client *client, const Tensorflow__Eager__QueueItem__SendTensor *sent,
                         RpcMessage *message, Arena *arena, Error *error) {
    for (size_t i = 0; i < sent->n_tensors; i++) {
        // The op that uses it is refused. The client would garble the error for a tensor.
        if (sent->tensors[i]->dtype == TENSORFLOW__DATA_TYPE__DT_RESOURCE)
            continue;
        EagerValue *value = take_for_now(client, sent->tensors[i], message, arena, error);
        if (!value)
            return false;
        handles_put(client->handles, (HandleId){sent->op_id, (int64_t)i}, value);
    }
    return true;
}

static bool register_functions(Client *client,
                               const Tensorflow__Eager__QueueItem__RegisterFunction *given,
                               Error *error) {
    FunctionTable *functions = eager_functions(client->context);
    for (size_t i = 0; given->library && i < given->library->n_function; i++)
        if (!functions_add(functions, given->library->function[i], error))
            return false;
    return functions_add(functions, given->function_def, error);
}

// Every task is told, on a stream of its own, and a call may still be on its way on any other.
static void remove_function(Client *client, const char *name) {
    guint count = GPOINTER_TO_UINT(g_hash_table_lookup(client->removals, name)) + 1;
    if (count < client->tasks->len) {
        g_hash_table_insert(client->removals, g_strdup(name), GUINT_TO_POINTER(count));
        return;
    }
    g_hash_table_remove(client->removals, name);
    g_hash_table_remove(client->components, name);
    g_hash_table_remove(eager_functions(client->context), name);
}

#define ITEM(kind) TENSORFLOW__EAGER__QUEUE_ITEM__ITEM_##kind

bool client_perform(Client *client, const QueueItem *item, RpcMessage *message, Arena *arena,
                    QueueResponse *response, Error *error) {
    // Clients release handles of ops that they never sent, and remove functions twice.
    switch (item->item_case) {
    case ITEM(HANDLE_TO_DECREF):
        handles_drop(client->handles, id_of_handle(item->handle_to_decref));
        return true;
    case ITEM(OPERATION):
        client->latest_op = MAX(client->latest_op, item->operation->id);
        if (perform_operation(client, item->operation, message, arena, response, error))
            return true;
        client->failed_op = item->operation->id;
        client->failure = *error;
        return false;
    case ITEM(SEND_TENSOR):
        client->latest_op = MAX(client->latest_op, item->send_tensor->op_id);
        return take_tensors(client, item->send_tensor, message, arena, error);
    case ITEM(REGISTER_FUNCTION):
        return register_functions(client, item->register_function, error);
    case ITEM(CLEANUP_FUNCTION):
        rendezvous_end_step(client->rendezvous, item->cleanup_function->step_id);
        return true;
    case ITEM(SYNC_REMOTE_EXECUTOR_FOR_STREAM):
        return eager_wait(client->context, error);
    case ITEM(REMOVE_FUNCTION):
        remove_function(client, item->remove_function->function_name);
        return true;
    default:
        return FAIL(error, ERROR_UNSUPPORTED, "Shoal lacks this kind of queue item");
    }
}
