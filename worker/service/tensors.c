// Orders that move tensors: to and from the master, to and from files, and between layouts.
#include "worker/service/obey.h"

#include "common/base/data_root.h"
#include "common/formats/npy.h"
#include "common/formats/saved_tensor.h"
#include "worker/collectives/exchange.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    SHARED_WRITE_BYTES = 1 << 20
};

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

// Whether every worker has mapped a shard that exists on all of them.
static bool all_mapped(const Store *store, const Mapping *mapping, Error *error) {
    return !executor_has_own_memory(store->executor) ||
           all_succeed(store, mapping->view.data != NULL, error);
}

static bool distribute(Store *store, Shard *shard, const void *whole, Error *error) {
    g_auto(Mapping) to = shard_map(store, shard, ACCESS_WRITE, error);
    if (!all_succeed(store, to.view.data != NULL, error))
        return false;
    if (shard->layout.kind != LAYOUT_REPLICATED)
        return exchange_scatter(store->cluster, shard->type, shard->layout, whole, to.view.data,
                                error);
    if (store->spare) {
        store->spare->data = shard->data;
        to.view.data = shard->data = (void *)whole;
    } else if (whole) {
        memcpy(to.view.data, whole, (size_t)shard->bytes);
    }
    cluster_broadcast(store->cluster, to.view.data, shard->bytes);
    return true;
}

bool obey_put(Store *store, const Order *order, void *whole, Error *error) {
    Shard *shard = create_ordered(store, order, error);
    return keep_if(distribute(store, shard, whole, error), store, order->handle, shard);
}

static bool read_shard(const Store *store, const Shard *shard, const char *path, Error *error) {
    NpyHeader header;
    if (!npy_read_header(path, &header, error))
        return false;
    if (!dims_equal(header.type.shape, shard->type.shape))
        return FAIL(error, ERROR_INVALID, "%s holds %s, not %s", path, type_text(header.type).text,
                    type_text(shard->type).text);
    g_auto(Mapping) to = shard_map(store, shard, ACCESS_WRITE, error);
    return to.view.data && npy_read_box(path, &header, &to.view, &to.box, error);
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

// Turns this worker's parts of some checksums into the whole ones.
static bool combine_parts(Store *store, uint32_t *parts, int64_t count, Error *error) {
    int workers = cluster_size(store->cluster);
    if (workers == 1)
        return true;
    g_autoptr(Arena) scratch = arena_create();
    uint32_t *all = ARENA_ARRAY(scratch, uint32_t, workers * count);
    Transfer gathering = {{DTYPE_U32, DIMS(workers, count)}, layout_split(0, 1)};
    if (!transfer_once(store, gathering, parts, all, error))
        return false;
    memset(parts, 0, sizeof *parts * (size_t)count);
    for (int64_t i = 0; i < workers * count; i++)
        parts[i % count] ^= all[i];
    return true;
}

static bool read_saved(Store *store, const Shard *shard, const Order *order, Error *error) {
    g_auto(Mapping) to = shard_map(store, shard, ACCESS_WRITE, error);
    if (!all_succeed(store, to.view.data != NULL, error))
        return false;
    SavedTensor saved = {order->key, order->text, order->offset, shard->type, order->checksum};
    uint32_t part = 0;
    int rank = cluster_rank(store->cluster);
    bool reads = pin_admits(shard->layout.pin, rank);
    if (!all_succeed(store,
                     !reads || saved_tensor_read_shard(&saved, &to.view, &to.box, &part, error),
                     error))
        return false;
    if (shard->layout.kind != LAYOUT_REPLICATED) {
        part = layout_owns(shard->layout, rank) ? part : 0;
        if (!combine_parts(store, &part, 1, error))
            return false;
    }
    return all_succeed(store, saved_tensor_verify(&saved, part, error), error);
}

bool obey_read_saved(Store *store, const Order *order, G_GNUC_UNUSED void *whole, Error *error) {
    Shard *shard = create_ordered(store, order, error);
    return keep_if(read_saved(store, shard, order, error), store, order->handle, shard);
}

// The workers share out the writing of a large tensor that all of them hold.
static bool save_shard(const Store *store, const Shard *shard, const ArrayFile *file,
                       uint32_t *part, Error *error) {
    int rank = cluster_rank(store->cluster);
    Layout writers = shard->layout;
    if (writers.kind == LAYOUT_REPLICATED && shard->bytes >= SHARED_WRITE_BYTES)
        writers = layout_split(0, 1);
    if (!layout_owns(writers, rank))
        return true;
    Box box = layout_box(shard->type.shape, writers, rank, cluster_size(store->cluster));
    g_auto(Mapping) from = shard_map(store, shard, ACCESS_READ, error);
    return from.view.data && saved_tensor_write_shard(file, &from.view, &box, part, error);
}

static bool save_shards(const Store *store, const Order *order, uint32_t *parts, Error *error) {
    ArrayFile file = {data_root_open(order->text, O_RDWR), order->offset};
    if (file.descriptor < 0)
        return FAIL_ERRNO(error, "cannot open %s", order->text);
    bool ok = true;
    for (size_t i = 0; ok && i < order->n_inputs; i++) {
        const Shard *shard = store_shard(store, order->inputs[i], error);
        file.type = shard->type;
        ok = save_shard(store, shard, &file, &parts[i], error);
        file.offset += type_bytes(shard->type);
    }
    ok = ok && (fsync(file.descriptor) == 0 || FAIL_ERRNO(error, "cannot write"));
    close(file.descriptor);
    return ok;
}

bool obey_write_saved(Store *store, const Order *order, void *whole, Error *error) {
    g_autofree uint32_t *parts = g_new0(uint32_t, order->n_inputs);
    if (!all_succeed(store, save_shards(store, order, parts, error), error) ||
        !combine_parts(store, parts, (int64_t)order->n_inputs, error))
        return false;
    uint32_t *checksums = whole;
    for (size_t i = 0; checksums && i < order->n_inputs; i++) {
        Type type = store_shard(store, order->inputs[i], error)->type;
        checksums[i] = remainder_checksum((Remainder){parts[i], type_bytes(type)});
    }
    return true;
}

bool obey_get(Store *store, const Order *order, void *whole, Error *error) {
    const Shard *shard = store_shard(store, order->handle, error);
    if (!shard)
        return false;
    Dims shape = order_shape(order);
    g_auto(Mapping) from = shard_map(store, shard, ACCESS_READ, error);
    if (shard->layout.kind != LAYOUT_REPLICATED)
        return all_mapped(store, &from, error) &&
               exchange_gather(store->cluster, shard->type, shard->layout, from.view.data, shape,
                               whole, error);
    if (whole && from.view.data && whole != from.view.data) {
        Box box = box_whole(shape);
        View to = view_of_box(shard->type.dtype, whole, &box);
        view_copy(&to, &from.view, &box);
    }
    return from.view.data != NULL;
}

static bool write_shard(const Store *store, const Shard *shard, Type type, const char *path,
                        Error *error) {
    g_auto(Mapping) from = shard_map(store, shard, ACCESS_READ, error);
    Box box = box_intersect(from.box, box_whole(type.shape));
    return from.view.data && (dims_product(box_shape(&box)) == 0 ||
                              npy_write_box(path, type, &from.view, &box, error));
}

bool obey_write_npy(Store *store, const Order *order, G_GNUC_UNUSED void *whole, Error *error) {
    const Shard *shard = store_shard(store, order->handle, error);
    if (!shard)
        return false;
    Type type = {shard->type.dtype, order_shape(order)};
    bool is_master = cluster_rank(store->cluster) == 0;
    if (!all_succeed(store, !is_master || npy_create(order->text, type, error), error))
        return false;
    bool owns = layout_owns(shard->layout, cluster_rank(store->cluster));
    return all_succeed(store, !owns || write_shard(store, shard, type, order->text, error), error);
}

static bool move_shard(Store *store, const Shard *shard, const Shard *old, Error *error) {
    g_auto(Mapping) to = shard_map(store, shard, ACCESS_WRITE, error);
    g_auto(Mapping) from = shard_map(store, to.view.data ? old : NULL, ACCESS_READ, error);
    if (!all_succeed(store, from.view.data != NULL, error))
        return false;
    if (old->layout.kind == LAYOUT_REPLICATED) {
        view_copy(&to.view, &from.view, &to.box);
        return true;
    }
    return transfer_once(store, (Transfer){old->type, old->layout, shard->layout}, from.view.data,
                         to.view.data, error);
}

bool obey_relayout(Store *store, const Order *order, G_GNUC_UNUSED void *whole, Error *error) {
    const Shard *old = store_shard(store, order->handle, error);
    if (!old)
        return false;
    if (layout_equal(old->layout, order_layout(order)))
        return true;
    Shard *shard = shard_create(store, old->type, order_layout(order), error);
    return keep_if(move_shard(store, shard, old, error), store, order->handle, shard);
}
