#include "worker/service/obey.h"

#include "common/base/data_root.h"

#include <malloc.h>

static bool obey_drop(Store *store, const Order *order, G_GNUC_UNUSED void *whole,
                      G_GNUC_UNUSED Error *error) {
    store_drop(store, order->handle);
    return true;
}

static bool obey_trim(Store *store, G_GNUC_UNUSED const Order *order, G_GNUC_UNUSED void *whole,
                      G_GNUC_UNUSED Error *error) {
    store_release_retired(store);
    executor_trim(store->executor);
    malloc_trim(0);
    return true;
}

// The master learns that every worker has recorded all that came before.
static bool obey_trace(Store *store, const Order *order, G_GNUC_UNUSED void *whole, Error *error) {
    store->recorder->tracing = order->tracing;
    return all_succeed(store, true, error);
}

typedef struct {
    Obedience *obey;
    Event event; // it is not recorded if it has no name
    bool precedes_step;
} Duty;

#define TRANSFER(what, source, target)                                                             \
    { EVENT_TRANSFER, .from = (source), .to = (target), .name = (what), .op = (what) }

static const Duty duties[] = {
    [SHOAL__ORDER__KIND__PUT] = {obey_put, TRANSFER("put", 0, EVERY_RANK), true},
    [SHOAL__ORDER__KIND__READ_NPY] = {obey_read_npy, TRANSFER("read", NO_RANK, EVERY_RANK), true},
    [SHOAL__ORDER__KIND__READ_SAVED] = {obey_read_saved, TRANSFER("restore", NO_RANK, EVERY_RANK),
                                        true},
    [SHOAL__ORDER__KIND__WRITE_SAVED] = {obey_write_saved, TRANSFER("save", EVERY_RANK, NO_RANK)},
    [SHOAL__ORDER__KIND__GET] = {obey_get, TRANSFER("get", EVERY_RANK, 0)},
    [SHOAL__ORDER__KIND__WRITE_NPY] = {obey_write_npy, TRANSFER("write", EVERY_RANK, NO_RANK)},
    [SHOAL__ORDER__KIND__RELAYOUT] = {obey_relayout, TRANSFER("relayout", EVERY_RANK, EVERY_RANK),
                                      true},
    [SHOAL__ORDER__KIND__LOAD] = {obey_load, {EVENT_ORDER, .name = "load"}, true},
    [SHOAL__ORDER__KIND__RUN] = {obey_run, {EVENT_ORDER, .name = "step"}},
    [SHOAL__ORDER__KIND__DROP] = {obey_drop},
    [SHOAL__ORDER__KIND__TRIM] = {obey_trim},
    [SHOAL__ORDER__KIND__TRACE] = {obey_trace},
};

// Every worker traces its part in a transfer, and the master logs the whole.
static bool is_logged(const Recorder *recorder, const Duty *duty) {
    return duty->event.kind == EVENT_TRANSFER && recorder->rank == 0 && is_logging(recorder);
}

static void record(const Store *store, const Duty *duty, const Order *order, int64_t start) {
    const Recorder *recorder = store->recorder;
    Event event = recorder_stamp(recorder, duty->event, start);
    event.step += duty->precedes_step;
    Error error;
    const Shard *shard =
        event.kind == EVENT_TRANSFER ? store_shard(store, order->handle, &error) : NULL;
    if (shard) {
        event.bytes = type_bytes(shard->type);
        event.name = recorder->subject ? recorder->subject : event.name;
        if (event.from != EVERY_RANK)
            event.to = holder_of(shard->layout);
        else if (event.to != EVERY_RANK)
            event.from = shard->layout.kind == LAYOUT_REPLICATED ? 0 : holder_of(shard->layout);
    }
    if (recorder->tracing)
        journal_add(recorder->trace, &event);
    if (is_logged(recorder, duty))
        journal_add(recorder->log, &event);
}

static void set_busy(Store *store, bool busy) {
    cluster_set_busy(store->cluster, busy);
    atomic_store_explicit(&store->recorder->busy, busy, memory_order_relaxed);
}

bool obey(Store *store, const Order *order, void *whole, Error *error) {
    const Duty *duty = &duties[order->kind];
    Recorder *recorder = store->recorder;
    bool recorded = (recorder->tracing && duty->event.name) || is_logged(recorder, duty);
    int64_t start = recorded ? event_clock() : 0;
    recorder->resumed = order->resumes;
    if (order->kind == SHOAL__ORDER__KIND__RUN && !order->resumes)
        recorder->step++;
    if (*order->data_root && !data_root_path())
        data_root_confine(order->data_root);
    set_busy(store, true);
    bool ok = duty->obey(store, order, whole, error);
    set_busy(store, false);
    if (recorded)
        record(store, duty, order, start);
    return ok;
}
