#include "worker/collectives/cluster.h"

#include "worker/collectives/link.h"
#include "worker/collectives/messages.h"

#include <mpi-ext.h>
#include <string.h>

int cluster_rank(const Cluster *cluster) {
    return cluster->everyone.self;
}

int cluster_size(const Cluster *cluster) {
    return cluster->everyone.size;
}

int cluster_local_rank(const Cluster *cluster) {
    return cluster->local_rank;
}

int cluster_local_size(const Cluster *cluster) {
    return cluster->local_size;
}

bool cluster_is_crowded(const Cluster *cluster) {
    return cluster->crowded;
}

int cluster_workers_per_host(const Cluster *cluster) {
    return cluster->workers_per_host;
}

int cluster_machine_rank(const Cluster *cluster) {
    return cluster->machine_rank;
}

int cluster_machine_size(const Cluster *cluster) {
    return cluster->machine_size;
}

bool cluster_is_cuda_aware(const Cluster *cluster) {
    return cluster->uses_mpi && MPIX_Query_cuda_support();
}

int64_t cluster_memory_share(const Cluster *cluster) {
    return cluster->memory_share;
}

void *cluster_window(const Cluster *cluster) {
    return host_window(&cluster->host, cluster->host.rank);
}

int64_t cluster_window_bytes(const Cluster *cluster) {
    return cluster->host.window_bytes;
}

int64_t cluster_expected_window_bytes(int workers) {
    int64_t bytes = workers > 1 ? host_affordable_window(workers) : 0;
    return MAX(bytes, 0);
}

bool cluster_reserve_window(Cluster *cluster, int64_t bytes, Error *error) {
    return host_reserve_window(&cluster->host, bytes, error);
}

int64_t cluster_buffer_bytes(const Cluster *cluster) {
    return cluster->buffer_bytes;
}

void cluster_set_busy(Cluster *cluster, bool busy) {
    cluster->busy = busy;
    watchdog_set_busy(cluster->watchdog, busy);
}

void cluster_set_alone(Cluster *cluster, bool alone) {
    cluster->alone = alone;
}

void cluster_progress(Cluster *cluster, const char *node) {
    watchdog_progress(cluster->watchdog, node);
}

void cluster_cancel(Cluster *cluster, bool cancelled) {
    cluster->cancelled = cancelled;
}

bool cluster_is_cancelled(const Cluster *cluster) {
    return cluster->cancelled || watchdog_is_impatient(cluster->watchdog);
}

static void take_minima(Cluster *cluster, int64_t pair[2]) {
    void *buffers[] = {pair};
    exchange_start(cluster->minimum, buffers, buffers);
    exchange_finish(cluster->minimum);
}

int64_t cluster_minimum(Cluster *cluster, int64_t value) {
    int64_t pair[2] = {value, 0};
    take_minima(cluster, pair);
    return pair[0];
}

int cluster_count_equal(Cluster *cluster, int64_t value) {
    int count = 0;
    for (int rank = 0; rank < cluster_size(cluster); rank++)
        count +=
            cluster_minimum(cluster, rank == cluster_rank(cluster) ? value : INT64_MAX) == value;
    return count;
}

bool cluster_agree(Cluster *cluster, bool ok, int64_t *choice, Error *error) {
    if (cluster_size(cluster) == 1 || cluster->alone)
        return ok;
    int rank = cluster_rank(cluster);
    int64_t pair[2] = {ok ? INT64_MAX : rank, choice && rank == 0 ? *choice : INT64_MAX};
    take_minima(cluster, pair);
    if (choice)
        *choice = pair[1];
    if (pair[0] == INT64_MAX)
        return true;
    messages_spread(cluster, cluster->everyone, (int)pair[0], messages_next_tag(cluster), error,
                    sizeof *error);
    return false;
}

void cluster_broadcast(Cluster *cluster, void *data, int64_t bytes) {
    const Host *host = &cluster->host;
    if (cluster_size(cluster) == 1 || cluster->alone || bytes == 0)
        return;
    if (bytes > MAILBOX_BYTES) {
        messages_broadcast(cluster, data, bytes);
        return;
    }
    int tag = messages_next_tag(cluster);
    if (host->rank == 0)
        messages_spread(cluster, cluster->rail, 0, tag, data, bytes);
    if (host->size == 1)
        return;
    if (host->rank == 0)
        memcpy(host_outbox(host), data, (size_t)bytes);
    cluster_meet_host(cluster);
    if (host->rank > 0)
        memcpy(data, host_mailbox(host, 0), (size_t)bytes);
}
