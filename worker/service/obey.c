#include "worker/service/obey.h"

static bool obey_drop(Store *store, const Order *order, G_GNUC_UNUSED void *whole,
                      G_GNUC_UNUSED Error *error) {
    store_drop(store, order->handle);
    return true;
}

static Obedience *const obediences[] = {
    [SHOAL__ORDER__KIND__PUT] = obey_put,
    [SHOAL__ORDER__KIND__READ_NPY] = obey_read_npy,
    [SHOAL__ORDER__KIND__GET] = obey_get,
    [SHOAL__ORDER__KIND__WRITE_NPY] = obey_write_npy,
    [SHOAL__ORDER__KIND__RELAYOUT] = obey_relayout,
    [SHOAL__ORDER__KIND__LOAD] = obey_load,
    [SHOAL__ORDER__KIND__RUN] = obey_run,
    [SHOAL__ORDER__KIND__DROP] = obey_drop,
};

bool obey(Store *store, const Order *order, void *whole, Error *error) {
    cluster_set_busy(store->cluster, true);
    bool ok = obediences[order->kind](store, order, whole, error);
    cluster_set_busy(store->cluster, false);
    return ok;
}
