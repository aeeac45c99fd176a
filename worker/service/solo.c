#include "worker/service/solo.h"

static Shard *find_shard(const Store *store, Handle handle) {
    return g_hash_table_lookup(store->shards, GSIZE_TO_POINTER(handle));
}

static Loaded *find_program(const Store *store, Handle handle) {
    return g_hash_table_lookup(store->programs, GSIZE_TO_POINTER(handle));
}

static bool is_solo_program(const Store *store, Handle handle) {
    const Loaded *loaded = find_program(store, handle);
    return loaded && loaded->is_solo;
}

bool solo_suits(const Store *store, const Order *order) {
    if (cluster_size(store->cluster) == 1 || executor_has_own_memory(store->executor) ||
        store->recorder->tracing || is_logging(store->recorder))
        return false;
    const Shard *shard = find_shard(store, order->handle);
    switch (order->kind) {
    case SHOAL__ORDER__KIND__PUT:
        return order_layout(order).kind == LAYOUT_REPLICATED &&
               type_bytes((Type){order->dtype, order_shape(order)}) <= MOST_SOLO_BYTES;
    case SHOAL__ORDER__KIND__RUN:
        return is_solo_program(store, order->handle);
    case SHOAL__ORDER__KIND__RELAYOUT:
        return layout_equal(shard->layout, order_layout(order));
    case SHOAL__ORDER__KIND__DROP:
        return shard && shard->copies == COPIES_NONE;
    default:
        return false;
    }
}

static void note_written(Shard *shard, bool is_new, Handle maker) {
    if (!shard) // its order has failed
        return;
    shard->copies = is_new || shard->copies == COPIES_NONE ? COPIES_NONE : COPIES_OLD;
    shard->solo_maker = maker;
}

bool solo_obey(Store *store, const Order *order, void *whole, Error *error) {
    cluster_set_alone(store->cluster, true);
    bool ok = obey(store, order, whole, error);
    cluster_set_alone(store->cluster, false);
    if (order->kind == SHOAL__ORDER__KIND__PUT)
        note_written(find_shard(store, order->handle), true, 0);
    for (size_t i = 0; i < order->n_outputs; i++)
        note_written(find_shard(store, order->outputs[i]),
                     !order->resumes && order->outputs[i] >= order->first_new, order->handle);
    return ok;
}

static void send_order(const Store *store, Channel *channel, Order *order) {
    order->steps = store->recorder->step;
    channel_send(channel, order);
}

// Every worker, the master too, replaces the tensor by a new one with the master's contents.
static bool share(Store *store, Channel *channel, const Order *user, Handle handle, Error *error) {
    const Shard *shard = find_shard(store, handle);
    if (!shard || shard->copies == COPIES_CURRENT)
        return true;
    Loaded *maker = find_program(store, shard->solo_maker);
    if (maker && user->kind == SHOAL__ORDER__KIND__RUN && !is_solo_program(store, user->handle))
        maker->is_solo = false;
    Type type = shard->type;
    Order put = SHOAL__ORDER__INIT;
    put.kind = SHOAL__ORDER__KIND__PUT;
    put.handle = handle;
    put.dtype = (int32_t)type.dtype;
    order_set_shape(&put, &type.shape);
    send_order(store, channel, &put);
    return obey(store, &put, shard->data, error);
}

bool solo_send(Store *store, Channel *channel, Order *order, Error *error) {
    if (cluster_size(store->cluster) == 1)
        return true;
    bool ok = order->kind == SHOAL__ORDER__KIND__DROP ||
              share(store, channel, order, order->handle, error);
    for (size_t i = 0; ok && i < order->n_inputs; i++)
        ok = share(store, channel, order, order->inputs[i], error);
    for (size_t i = 0; ok && i < order->n_outputs; i++)
        ok = share(store, channel, order, order->outputs[i], error);
    if (ok)
        send_order(store, channel, order);
    return ok;
}
