// The master's side: each request is checked, sent as an order, and obeyed here too.
#include "worker/worker.h"

#include "common/base/data_root.h"
#include "common/base/memory.h"
#include "common/formats/saved_tensor.h"
#include "common/ir/text.h"
#include "worker/codegen/cpu/machine.h"
#include "worker/collectives/watchdog.h"
#include "worker/cpu/cores.h"
#include "worker/service/observe.h"
#include "worker/service/solo.h"

#include <stdlib.h>

enum {
    USUAL_WORKERS_PER_HOST = 16,
    LARGE_FETCH_BYTES = 1 << 20,
};

struct Workers {
    Cluster *cluster;
    Pool *pool;
    Store *store;
    Channel *channel;
    Recorder *recorder;
    Observer *observer;
    ClusterShape shape;
    Handle next_handle;
    bool released; // from workers_serve
    const Pauses *pauses;
};

static void free_workers(Workers *workers) {
    observer_close(workers->observer);
    channel_free(workers->channel);
    store_free(workers->store);
    recorder_free(workers->recorder);
    pool_free(workers->pool);
    cluster_stop(workers->cluster);
    g_free(workers);
}

static void publish_status(Workers *workers) {
    StoreStatus status = store_status(workers->store);
    observer_update(workers->observer, &status);
}

int workers_launched_rank(void) {
    return cluster_launched_rank();
}

// A GPU's work is not divided among threads, and it has no part in the host's shared memory.
static ClusterShape on_device(DeviceKind device, ClusterShape shape) {
    if (device != DEVICE_CPU) {
        shape.threads = 1;
        shape.window_bytes = 0;
    }
    return shape;
}

Workers *workers_start(const WorkerOptions *options, Error *error) {
    ClusterOptions link = {.timeout_seconds = options->timeout_seconds,
                           .threads = options->threads,
                           .ranks_per_host = options->ranks_per_host};
    Cluster *cluster = cluster_start(&link, error);
    if (!cluster)
        return NULL;
    Recorder *recorder = recorder_create(cluster_rank(cluster));
    // Before the pool, whose pinning the thread would inherit.
    Observer *observer = observer_open(cluster, recorder);
    Pool *pool = pool_create(options->threads, cluster_local_rank(cluster),
                             cluster_local_size(cluster), error);
    Workers *workers = g_new(Workers, 1);
    *workers = (Workers){cluster,  pool,     .channel = channel_create(cluster),
                         recorder, observer, .next_handle = 1};
    if (cluster_agree(cluster, pool != NULL, NULL, error)) // all open their devices, or none
        workers->store = store_create(cluster, pool, recorder, options, error);
    if (!cluster_agree(cluster, workers->store != NULL, NULL, error) || !workers->store) {
        free_workers(workers);
        return NULL;
    }
    publish_status(workers);
    workers->shape = (ClusterShape){
        .workers = cluster_size(cluster),
        .threads = (int)cluster_minimum(cluster, pool_threads(pool)),
        .window_bytes = cluster_window_bytes(cluster),
        .workers_per_host = cluster_workers_per_host(cluster),
        .memory_limit = cluster_minimum(cluster, workers->store->memory_limit),
        .crowded = !cluster_minimum(cluster, !cluster_is_crowded(cluster)),
        .multiplies_pairs = cluster_minimum(cluster, host_machine()->multiplies_pairs),
    };
    workers->shape = on_device(options->device, workers->shape);
    return workers;
}

bool workers_is_master(const Workers *workers) {
    return cluster_rank(workers->cluster) == 0;
}

ClusterShape workers_shape(const Workers *workers) {
    return workers->shape;
}

ClusterShape workers_expected_shape(const WorkerOptions *options, int count, int per_host) {
    Cores cores;
    cores_discover(&cores);
    per_host = MIN(count, per_host > 0 ? per_host : MAX(USUAL_WORKERS_PER_HOST, cores.count));
    int threads = options->threads > 0 ? options->threads : pool_default_threads(per_host);
    int64_t window_bytes = cluster_expected_window_bytes(per_host);
    ClusterShape shape = {
        .workers = count,
        .threads = threads,
        .window_bytes = window_bytes,
        .workers_per_host = window_bytes > 0 && count % per_host == 0 ? per_host : 1,
        .memory_limit = options->memory_limit > 0 ? options->memory_limit
                                                  : cores_memory_share(&cores, per_host, per_host),
        .crowded = cores_are_crowded(&cores, per_host * threads),
        .multiplies_pairs = host_machine()->multiplies_pairs,
    };
    return on_device(options->device, shape);
}

void workers_ask_stop(void) {
    watchdog_ask_stop();
}

void workers_expect_progress(bool expects) {
    watchdog_expect_progress(expects);
}

void workers_watch_alone(const WorkerOptions *options, Arena *arena) {
    Watchdog *watchdog = watchdog_create(options->timeout_seconds, 0);
    watchdog_begin(watchdog, 1);
    watchdog_expect_progress(true);
    arena_adopt(arena, watchdog, (GDestroyNotify)watchdog_free);
}

bool workers_stop_is_asked(void) {
    return watchdog_stop_is_asked();
}

bool workers_compare_files(Workers *workers, const FileSeen *files, int count, Error *error) {
    int masters_count = count;
    cluster_broadcast(workers->cluster, &masters_count, sizeof masters_count);
    bool same = true;
    for (int i = 0; i < masters_count; i++) {
        uint64_t masters[2] = {0};
        if (workers_is_master(workers)) {
            masters[0] = g_str_hash(files[i].role);
            masters[1] = files[i].digest;
        }
        cluster_broadcast(workers->cluster, masters, sizeof masters);
        for (const FileSeen *own = files; same && own < files + count; own++)
            if (g_str_hash(own->role) == masters[0] && own->digest && masters[1] &&
                own->digest != masters[1])
                same = FAIL(error, ERROR_PRECONDITION, "%s, %s, is not the file that worker 0 has",
                            own->role, own->path);
    }
    return all_succeed(workers->store, same, error);
}

void workers_serve(Workers *workers) {
    while (!workers->released) {
        const Order *order = channel_receive(workers->channel);
        Error error; // the master gets the same one
        workers->released = order->kind == SHOAL__ORDER__KIND__STOP;
        if (workers->released)
            break;
        workers->recorder->step = order->steps;
        obey(workers->store, order, NULL, &error);
        publish_status(workers);
    }
}

static Order order_for(Shoal__Order__Kind kind, Handle handle) {
    Order order = SHOAL__ORDER__INIT;
    order.kind = kind;
    order.handle = handle;
    return order;
}

void workers_stop(Workers *workers) {
    Order stop = order_for(SHOAL__ORDER__KIND__STOP, 0);
    if (workers_is_master(workers))
        channel_send(workers->channel, &stop);
    else
        workers_serve(workers);
    free_workers(workers);
}

static bool give_as(Workers *workers, Order *order, bool solo, void *whole, Error *error) {
    Store *store = workers->store;
    bool ok =
        solo ? solo_obey(store, order, whole, error)
             : solo_send(store, workers->channel, order, error) && obey(store, order, whole, error);
    publish_status(workers);
    return ok;
}

static bool give(Workers *workers, Order *order, void *whole, Error *error) {
    return give_as(workers, order, solo_suits(workers->store, order), whole, error);
}

// Gives an order that makes something, under a new handle.
static bool commission(Workers *workers, Order *order, void *whole, Handle *out, Error *error) {
    order->handle = workers->next_handle++;
    if (!give(workers, order, whole, error))
        return false;
    *out = order->handle;
    return true;
}

static bool check_layout(const Workers *workers, Type type, Layout layout, Error *error) {
    if (layout.kind != LAYOUT_PARTIAL && !layout_has_halo(layout) &&
        layout_is_valid(layout, type, workers->shape.workers))
        return true;
    return FAIL(error, ERROR_INVALID, "%s cannot be stored as %s", type_text(type).text,
                layout_text(layout).text);
}

static bool describe_tensor(const Workers *workers, Order *order, Type *type, Layout layout,
                            Error *error) {
    order->dtype = (int32_t)type->dtype;
    order_set_shape(order, &type->shape);
    order_set_layout(order, layout);
    return type_check(*type, error) && check_layout(workers, *type, layout, error);
}

bool workers_put(Workers *workers, const Tensor *tensor, Layout layout, Handle *out, Error *error) {
    Order order = order_for(SHOAL__ORDER__KIND__PUT, 0);
    Type type = tensor->type;
    return describe_tensor(workers, &order, &type, layout, error) &&
           commission(workers, &order, tensor->data, out, error);
}

bool workers_put_spare(Workers *workers, Tensor *tensor, Layout layout, Handle *out, Error *error) {
    workers->store->spare = executor_has_own_memory(workers->store->executor) ? NULL : tensor;
    bool ok = workers_put(workers, tensor, layout, out, error);
    workers->store->spare = NULL;
    return ok;
}

static void name_file(Order *order, const char *path) {
    order->text = (char *)path;
    if (data_root_path())
        order->data_root = (char *)data_root_path();
}

bool workers_read_npy(Workers *workers, const char *path, Type type, Layout layout, Handle *out,
                      Error *error) {
    Order order = order_for(SHOAL__ORDER__KIND__READ_NPY, 0);
    name_file(&order, path);
    return describe_tensor(workers, &order, &type, layout, error) &&
           commission(workers, &order, NULL, out, error);
}

bool workers_read_saved(Workers *workers, const SavedTensor *saved, Layout layout, Handle *out,
                        Error *error) {
    Order order = order_for(SHOAL__ORDER__KIND__READ_SAVED, 0);
    Type type = saved->type;
    name_file(&order, saved->path);
    order.key = (char *)saved->key;
    order.offset = saved->offset;
    order.checksum = saved->checksum;
    return describe_tensor(workers, &order, &type, layout, error) &&
           commission(workers, &order, NULL, out, error);
}

// The tensor, if `shape` is that of a leading part of it.
static Shard *find_part(const Workers *workers, Handle tensor, Dims shape, Error *error) {
    Shard *shard = store_shard(workers->store, tensor, error);
    if (!shard)
        return NULL;
    bool fits = shape.rank == shard->type.shape.rank;
    for (int i = 0; i < shape.rank && fits; i++)
        fits = shape.at[i] >= 0 && shape.at[i] <= shard->type.shape.at[i];
    if (!fits)
        error_set(error, ERROR_INVALID, "%s has no part of shape %s", type_text(shard->type).text,
                  dims_text(shape).text);
    return fits ? shard : NULL;
}

// Where a fetch is to arrive. If that is the shard itself, there is nothing to copy.
static Tensor *room_for_fetch(const Workers *workers, Shard *shard, Dims shape, Arena *arena,
                              Error *error) {
    Tensor large = {{shard->type.dtype, shape}};
    if (type_bytes(large.type) < LARGE_FETCH_BYTES)
        return tensor_create(arena, large.type, error);
    if (shard->layout.kind == LAYOUT_REPLICATED && dims_equal(shape, shard->type.shape) &&
        !executor_has_own_memory(workers->store->executor)) {
        large.data = (void *)shard_lend(shard, arena, error);
    } else {
        large.data = memory_allocate(type_bytes(large.type), error);
        arena_adopt(arena, large.data, free);
    }
    return large.data ? arena_copy(arena, &large, sizeof large) : NULL;
}

const Tensor *workers_get(Workers *workers, Handle tensor, Dims shape, Arena *arena, Error *error) {
    Shard *shard = find_part(workers, tensor, shape, error);
    const Tensor *result = shard ? room_for_fetch(workers, shard, shape, arena, error) : NULL;
    if (!result)
        return NULL;
    Order order = order_for(SHOAL__ORDER__KIND__GET, tensor);
    order_set_shape(&order, &shape);
    // The master holds all of a replicated tensor, so the others need not wake.
    bool solo = shard->layout.kind == LAYOUT_REPLICATED;
    return give_as(workers, &order, solo, result->data, error) ? result : NULL;
}

bool workers_write_npy(Workers *workers, Handle tensor, Dims shape, const char *path,
                       Error *error) {
    Order order = order_for(SHOAL__ORDER__KIND__WRITE_NPY, tensor);
    order_set_shape(&order, &shape);
    name_file(&order, path);
    return find_part(workers, tensor, shape, error) && give(workers, &order, NULL, error);
}

bool workers_relayout(Workers *workers, Handle tensor, Layout layout, Error *error) {
    const Shard *shard = store_shard(workers->store, tensor, error);
    Order order = order_for(SHOAL__ORDER__KIND__RELAYOUT, tensor);
    order_set_layout(&order, layout);
    return shard && check_layout(workers, shard->type, layout, error) &&
           give(workers, &order, NULL, error);
}

bool workers_load(Workers *workers, const Program *program, Handle *out, Error *error) {
    g_autofree char *text = program_to_text(program);
    Order order = order_for(SHOAL__ORDER__KIND__LOAD, 0);
    order.text = text;
    return commission(workers, &order, NULL, out, error);
}

void workers_allow_solo(Workers *workers, Handle program) {
    Error error;
    store_program(workers->store, program, &error)->is_solo = true;
}

// Ignores zeros.
static bool all_are_tensors(const Workers *workers, const Handle *handles, size_t count,
                            Error *error) {
    for (size_t i = 0; i < count; i++)
        if (handles[i] != 0 && !store_shard(workers->store, handles[i], error))
            return false;
    return true;
}

bool workers_write_saved(Workers *workers, const Handle *tensors, int count, const char *path,
                         int64_t offset, uint32_t *checksums, Error *error) {
    Order order = order_for(SHOAL__ORDER__KIND__WRITE_SAVED, 0);
    order.inputs = (Handle *)tensors;
    order.n_inputs = (size_t)count;
    name_file(&order, path);
    order.offset = offset;
    return all_are_tensors(workers, tensors, order.n_inputs, error) &&
           give(workers, &order, checksums, error);
}

const Pauses *workers_allow_pauses(Workers *workers, const Pauses *pauses) {
    const Pauses *last = workers->pauses;
    workers->pauses = pauses;
    return last;
}

static bool run_to_the_end(Workers *workers, Order *order, Error *error) {
    const Pauses *pauses = workers->recorder->tracing ? NULL : workers->pauses;
    bool solo = solo_suits(workers->store, order);
    for (int64_t step = workers_steps(workers) + 1;; order->resumes = step) {
        executor_watch(workers->store->executor, pauses ? pauses->is_wanted : NULL,
                       pauses ? pauses->context : NULL);
        bool ok = give_as(workers, order, solo, NULL, error);
        if (!pauses || !store_find_pause(workers->store, step))
            return ok;
        pauses->spend(pauses->context);
    }
}

bool workers_run(Workers *workers, Handle program, const Handle *inputs, Handle *outputs,
                 Error *error) {
    const Loaded *loaded = store_program(workers->store, program, error);
    if (!loaded)
        return false;
    const Program *ports = executable_program(loaded->executable);
    Order order = order_for(SHOAL__ORDER__KIND__RUN, program);
    order.first_new = workers->next_handle;
    order.inputs = (Handle *)inputs;
    order.n_inputs = (size_t)ports->inputs.count;
    order.outputs = outputs;
    order.n_outputs = (size_t)ports->outputs.count;
    // An unknown handle must not pass for a new one.
    if (!all_are_tensors(workers, inputs, order.n_inputs, error) ||
        !all_are_tensors(workers, outputs, order.n_outputs, error))
        return false;
    for (size_t i = 0; i < order.n_outputs; i++) {
        int updated = loaded->updated_inputs[i];
        if (outputs[i] == 0)
            outputs[i] = updated >= 0 ? inputs[updated] : workers->next_handle++;
    }
    if (run_to_the_end(workers, &order, error))
        return true;
    for (size_t i = 0; i < order.n_outputs; i++)
        if (outputs[i] >= order.first_new)
            outputs[i] = 0;
    return false;
}

void workers_drop(Workers *workers, Handle handle) {
    Order order = order_for(SHOAL__ORDER__KIND__DROP, handle);
    Error error;
    give(workers, &order, NULL, &error);
}

void workers_trim(Workers *workers) {
    Order order = order_for(SHOAL__ORDER__KIND__TRIM, 0);
    Error error;
    give(workers, &order, NULL, &error);
}

void workers_cancel(Workers *workers, bool cancelled) {
    cluster_cancel(workers->cluster, cancelled);
}

bool workers_are_cancelled(const Workers *workers) {
    return cluster_is_cancelled(workers->cluster);
}

void workers_pin_thread(Workers *workers, bool pinned) {
    pool_pin_caller(workers->pool, pinned);
}

static void set_tracing(Workers *workers, bool tracing) {
    Order order = order_for(SHOAL__ORDER__KIND__TRACE, 0);
    order.tracing = tracing;
    Error error;
    give(workers, &order, NULL, &error);
}

void workers_begin_trace(Workers *workers) {
    set_tracing(workers, true);
}

Events workers_end_trace(Workers *workers, Arena *arena) {
    set_tracing(workers, false);
    return observer_collect_trace(workers->observer, arena);
}

void workers_name_transfer(Workers *workers, const char *name) {
    workers->recorder->subject = name;
}

bool workers_control_log(Workers *workers, const LogRequest *request, Arena *arena, Events *fetched,
                         Error *error) {
    if (request->enable && request->disable)
        return FAIL(error, ERROR_INVALID, "a request cannot both enable and disable logging");
    *fetched = observer_control_log(workers->observer, request, arena);
    return true;
}

bool workers_are_logging(const Workers *workers) {
    return is_logging(workers->recorder);
}

void workers_log(Workers *workers, const Event *event) {
    journal_add(workers->recorder->log, event);
}

int64_t workers_steps(const Workers *workers) {
    return workers->recorder->step;
}

WorkerStatus *workers_status(Workers *workers, Arena *arena) {
    return observer_collect_status(workers->observer, arena);
}
