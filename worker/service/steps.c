// Orders that load programs and run their steps.
#include "worker/service/obey.h"

bool obey_load(Store *store, const Order *order, G_GNUC_UNUSED void *whole, Error *error) {
    if (all_succeed(store, store_load(store, order->handle, order->text, error), error))
        return true;
    store_drop(store, order->handle);
    return false;
}

static bool is_new(const Order *order, size_t output) {
    return order->outputs[output] >= order->first_new;
}

// A step that only reuses tensors can fail here on no worker, and so needs no agreement.
static bool reserve_outputs(Store *store, const Order *order, const Program *program,
                            Error *error) {
    bool any = false;
    bool ok = true;
    for (size_t i = 0; i < order->n_outputs && ok; i++) {
        if (!is_new(order, i))
            continue;
        const Value *value = program->main->results.at[i];
        Shard *shard = shard_create(store, value->type, value->layout, error);
        any = true;
        ok = shard || FAIL_IN(error, "output '%s'", program->outputs.at[i].name);
        if (ok)
            store_keep(store, order->outputs[i], shard);
    }
    store_release_retired(store);
    return !any || all_succeed(store, ok, error);
}

static Shard *shard_for_port(const Store *store, Handle handle, const Value *value, Error *error) {
    Shard *shard = store_shard(store, handle, error);
    if (!shard)
        return NULL;
    if (type_equal(shard->type, value->type) &&
        (layout_equal(shard->layout, value->layout) || cluster_size(store->cluster) == 1))
        return shard;
    error_set(error, ERROR_INVALID, "the program takes %s, %s, but the tensor is %s, %s",
              type_text(value->type).text, layout_text(value->layout).text,
              type_text(shard->type).text, layout_text(shard->layout).text);
    return NULL;
}

static bool bind_output(Store *store, const Order *order, Loaded *loaded, int output,
                        Error *error) {
    const Value *value = executable_program(loaded->executable)->main->results.at[output];
    Shard *shard = shard_for_port(store, order->outputs[output], value, error);
    if (!shard)
        return false;
    int updated = loaded->updated_inputs[output];
    if (updated >= 0 && order->inputs[updated] != order->outputs[output])
        return FAIL(error, ERROR_INVALID, "it must be the tensor that it updates");
    if (shard->written_in_step == store->steps)
        return FAIL(error, ERROR_INVALID, "its tensor is also another output's");
    shard->written_in_step = store->steps;
    shard->written_as_output = output;
    shard_reclaim(shard);
    loaded->outputs[output] = shard->data;
    return true;
}

static bool bind_input(const Store *store, const Order *order, Loaded *loaded, int input,
                       Error *error) {
    const Value *value = executable_program(loaded->executable)->main->parameters.at[input];
    const Shard *shard = shard_for_port(store, order->inputs[input], value, error);
    if (!shard)
        return false;
    if (shard->written_in_step == store->steps &&
        loaded->updated_inputs[shard->written_as_output] != input)
        return FAIL(error, ERROR_INVALID, "its tensor is also an output that does not update it");
    loaded->inputs[input] = shard->data;
    return true;
}

// Every worker has the same handles and types, so all reach the same verdict.
static bool bind_ports(Store *store, const Order *order, Loaded *loaded, Error *error) {
    const Program *program = executable_program(loaded->executable);
    store->steps++;
    for (int i = 0; i < program->outputs.count; i++)
        if (!bind_output(store, order, loaded, i, error))
            return FAIL_IN(error, "output '%s'", program->outputs.at[i].name);
    for (int i = 0; i < program->inputs.count; i++)
        if (!bind_input(store, order, loaded, i, error))
            return FAIL_IN(error, "input '%s'", program->inputs.at[i].name);
    return true;
}

// Returns whether every worker could. If not, the step is still in place.
static bool set_aside(Store *store, const Loaded *loaded) {
    Error error;
    Pause *pause = store_make_pause(store, executable_program(loaded->executable), &error);
    if (all_succeed(store, pause != NULL, &error)) {
        g_hash_table_insert(store->pauses, GSIZE_TO_POINTER(store->recorder->step), pause);
        return true;
    }
    if (pause) {
        pause_enter(pause);
        pause_free(pause);
    }
    return false;
}

static bool begin_step(Store *store, const Loaded *loaded, Error *error) {
    while (executable_run(loaded->executable, loaded->inputs, loaded->outputs, error))
        if (!executor_has_stopped(store->executor) || set_aside(store, loaded))
            return true;
    return false;
}

static bool resume_step(Store *store, const Loaded *loaded, int64_t step, Error *error) {
    Pause *pause = store_find_pause(store, step);
    pause_enter(pause);
    bool ok = executable_run(loaded->executable, loaded->inputs, loaded->outputs, error);
    bool is_over = !executor_has_stopped(store->executor);
    pause_leave(pause);
    if (is_over)
        g_hash_table_remove(store->pauses, GSIZE_TO_POINTER(step));
    return ok;
}

bool obey_run(Store *store, const Order *order, G_GNUC_UNUSED void *whole, Error *error) {
    Loaded *loaded = store_program(store, order->handle, error);
    if (!loaded)
        return false;
    if ((order->resumes ||
         reserve_outputs(store, order, executable_program(loaded->executable), error)) &&
        bind_ports(store, order, loaded, error) &&
        (order->resumes ? resume_step(store, loaded, order->resumes, error)
                        : begin_step(store, loaded, error)))
        return true;
    for (size_t i = 0; i < order->n_outputs; i++)
        if (is_new(order, i))
            store_drop(store, order->outputs[i]);
    return false;
}
