// Orders that move tensors: to and from the master, to and from files, and between layouts.
#include "worker/service/obey.h"

#include "common/formats/npy.h"
#include "common/formats/saved_tensor.h"
#include "worker/collectives/exchange.h"

#include <string.h>

static Shard *create_ordered(Store *store, const Order *order, Error *error) {
    return shard_create(store, (Type){order->dtype, order_shape(order)}, order_layout(order),
                        error);
}

static bool keep_if(bool ok, Store *store, Handle handle, Shard *shard) {
    if (ok)
        store_keep(store, handle, shard);
    else
        shard_free(store, shard);
    return ok;
}

static bool distribute(Store *store, const Shard *shard, const void *whole, Error *error) {
    if (shard->layout.kind != LAYOUT_REPLICATED)
        return exchange_scatter(store->cluster, shard->type, shard->layout, whole, shard->data,
                                error);
    if (whole)
        memcpy(shard->data, whole, (size_t)shard->bytes);
    cluster_broadcast(store->cluster, shard->data, shard->bytes);
    return true;
}

bool obey_put(Store *store, const Order *order, void *whole, Error *error) {
    Shard *shard = create_ordered(store, order, error);
    bool ok = all_succeed(store, shard != NULL, error) && distribute(store, shard, whole, error);
    return keep_if(ok, store, order->handle, shard);
}

static bool read_shard(const Store *store, const Shard *shard, const char *path, Error *error) {
    NpyHeader header;
    if (!npy_read_header(path, &header, error))
        return false;
    if (!dims_equal(header.type.shape, shard->type.shape))
        return FAIL(error, ERROR_INVALID, "%s holds %s, not %s", path, type_text(header.type).text,
                    type_text(shard->type).text);
    View view = shard_view(store, shard);
    Box box = shard_box(store, shard);
    return npy_read_box(path, &header, &view, &box, error);
}

bool obey_read_npy(Store *store, const Order *order, G_GNUC_UNUSED void *whole, Error *error) {
    Shard *shard = create_ordered(store, order, error);
    bool ok = all_succeed(store, shard && read_shard(store, shard, order->text, error), error);
    return keep_if(ok, store, order->handle, shard);
}

static bool transfer_once(Store *store, Transfer transfer, void *from, void *to, Error *error) {
    Exchange *exchange = exchange_create(store->cluster, &transfer, 1, error);
    bool ok = all_succeed(store, exchange != NULL, error);
    if (ok) {
        exchange_start(exchange, &from, &to);
        exchange_finish(exchange);
    }
    exchange_free(exchange);
    return ok;
}

// Turns this worker's part of a checksum into the whole.
static bool combine_parts(Store *store, uint32_t *part, Error *error) {
    int workers = cluster_size(store->cluster);
    g_autoptr(Arena) scratch = arena_create();
    uint32_t *parts = ARENA_ARRAY(scratch, uint32_t, workers);
    Transfer gathering = {{DTYPE_U32, DIMS(workers)}, layout_split(0, 1)};
    if (!transfer_once(store, gathering, part, parts, error))
        return false;
    *part = 0;
    for (int rank = 0; rank < workers; rank++)
        *part ^= parts[rank];
    return true;
}

static bool read_saved(Store *store, const Shard *shard, const Order *order, Error *error) {
    SavedTensor saved = {order->key, order->text, order->offset, shard->type, order->checksum};
    View view = shard_view(store, shard);
    Box box = shard_box(store, shard);
    uint32_t part = 0;
    bool is_shared = shard->layout.kind != LAYOUT_REPLICATED && cluster_size(store->cluster) > 1;
    bool reads = pin_admits(shard->layout.pin, cluster_rank(store->cluster));
    return all_succeed(store, !reads || saved_tensor_read_shard(&saved, &view, &box, &part, error),
                       error) &&
           (!is_shared || combine_parts(store, &part, error)) &&
           all_succeed(store, saved_tensor_verify(&saved, part, error), error);
}

bool obey_read_saved(Store *store, const Order *order, G_GNUC_UNUSED void *whole, Error *error) {
    Shard *shard = create_ordered(store, order, error);
    bool ok = all_succeed(store, shard != NULL, error) && read_saved(store, shard, order, error);
    return keep_if(ok, store, order->handle, shard);
}

bool obey_get(Store *store, const Order *order, void *whole, Error *error) {
    const Shard *shard = store_shard(store, order->handle, error);
    if (!shard)
        return false;
    Dims shape = order_shape(order);
    if (shard->layout.kind != LAYOUT_REPLICATED)
        return exchange_gather(store->cluster, shard->type, shard->layout, shard->data, shape,
                               whole, error);
    if (whole) {
        Box box = box_whole(shape);
        View to = view_of_box(shard->type.dtype, whole, &box);
        View from = shard_view(store, shard);
        view_copy(&to, &from, &box);
    }
    return true;
}

bool obey_write_npy(Store *store, const Order *order, G_GNUC_UNUSED void *whole, Error *error) {
    const Shard *shard = store_shard(store, order->handle, error);
    if (!shard)
        return false;
    Type type = {shard->type.dtype, order_shape(order)};
    bool is_master = cluster_rank(store->cluster) == 0;
    if (!all_succeed(store, !is_master || npy_create(order->text, type, error), error))
        return false;
    View view = shard_view(store, shard);
    Box box = box_intersect(shard_box(store, shard), box_whole(type.shape));
    bool owns = shard->layout.kind == LAYOUT_REPLICATED
                    ? is_master
                    : pin_admits(shard->layout.pin, cluster_rank(store->cluster));
    bool writes = owns && dims_product(box_shape(&box)) > 0;
    return all_succeed(store, !writes || npy_write_box(order->text, type, &view, &box, error),
                       error);
}

static bool move_shard(Store *store, const Shard *to, const Shard *from, Error *error) {
    if (from->layout.kind == LAYOUT_REPLICATED) {
        View target = shard_view(store, to);
        View source = shard_view(store, from);
        Box box = shard_box(store, to);
        view_copy(&target, &source, &box);
        return true;
    }
    return transfer_once(store, (Transfer){from->type, from->layout, to->layout}, from->data,
                         to->data, error);
}

bool obey_relayout(Store *store, const Order *order, G_GNUC_UNUSED void *whole, Error *error) {
    const Shard *old = store_shard(store, order->handle, error);
    if (!old)
        return false;
    if (layout_equal(old->layout, order_layout(order)))
        return true;
    Shard *shard = shard_create(store, old->type, order_layout(order), error);
    bool ok = all_succeed(store, shard != NULL, error) && move_shard(store, shard, old, error);
    return keep_if(ok, store, order->handle, shard);
}
