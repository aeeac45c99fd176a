// This worker's link to the others. The files of this folder make Shoal's only MPI calls.
// Unless noted, every rank calls each function, in the same order.
#pragma once

#include "common/tensor/layout.h"

typedef struct Cluster Cluster;

// Zeros give the defaults.
typedef struct {
    double timeout_seconds; // how long a worker that has work may make no progress; 0 for ever
    int threads;            // of each worker, to tell whether they outnumber the processors
    int64_t chunk_bytes;    // the longest MPI message
    int ranks_per_host;     // treats each so many ranks of a host as a host of their own
} ClusterOptions;

// Joins the job that mpirun or srun started, at most once in a process. Any other process becomes
// a cluster of one, without touching MPI. If it fails, it does so on every rank.
Cluster *cluster_start(const ClusterOptions *options, Error *error);
void cluster_stop(Cluster *cluster);

// Local. The rank that a launcher gave this process, or -1 if none started it.
int cluster_launched_rank(void);

// Local.
int cluster_rank(const Cluster *cluster);
int cluster_size(const Cluster *cluster);

// Local. The workers that may use the same cores as this one, and its place among them.
int cluster_local_rank(const Cluster *cluster);
int cluster_local_size(const Cluster *cluster);

// Local. Whether they have more threads than there are processors.
bool cluster_is_crowded(const Cluster *cluster);

// Local. How many ranks share memory, if each host has a run of equally many, and else 1.
int cluster_workers_per_host(const Cluster *cluster);

// Local. Likewise all the workers on this machine, however they are bound.
int cluster_machine_rank(const Cluster *cluster);
int cluster_machine_size(const Cluster *cluster);

// Local. Whether MPI takes addresses in a GPU's memory.
bool cluster_is_cuda_aware(const Cluster *cluster);

// Local. This worker's share of its machine's memory, or of its cgroup's if that is less.
int64_t cluster_memory_share(const Cluster *cluster);

// Local. This rank's share of its host's shared-memory window, aligned for vectors, or NULL.
void *cluster_window(const Cluster *cluster);
int64_t cluster_window_bytes(const Cluster *cluster); // the same on every rank

// Local. What cluster_window_bytes would be for so many workers on this machine.
int64_t cluster_expected_window_bytes(int workers);

// Local. Backs the start of this rank's share with memory, so that using it cannot fault.
bool cluster_reserve_window(Cluster *cluster, int64_t bytes, Error *error);

// Local. The memory that this rank's exchanges hold for messages.
int64_t cluster_buffer_bytes(const Cluster *cluster);

// Local. Says whether this worker has work. Only then does the watchdog expect progress.
void cluster_set_busy(Cluster *cluster, bool busy);

// Local, cheap, and safe on any thread. Shows the watchdog that this worker is getting on, and
// names the node that it is at. `node` may be NULL, and stays valid while the worker is busy.
void cluster_progress(Cluster *cluster, const char *node);

// Local, cheap, and safe on any thread. Whether the master wants loops to stop. The others hear of
// it in a loop's next agreement.
void cluster_cancel(Cluster *cluster, bool cancelled);
bool cluster_is_cancelled(const Cluster *cluster);

// Returns true if `ok` holds on every rank. Otherwise all get the lowest failing rank's error.
// If `choice` is not NULL, all ranks get rank 0's in the same round.
bool cluster_agree(Cluster *cluster, bool ok, int64_t *choice, Error *error);

// While rank 0 is alone, its agreements and broadcasts involve nobody else.
void cluster_set_alone(Cluster *cluster, bool alone);

// The least of all ranks' values.
int64_t cluster_minimum(Cluster *cluster, int64_t value);

// How many ranks have this one's value. It takes a round for each rank.
int cluster_count_equal(Cluster *cluster, int64_t value);

// Gives every rank the bytes of rank 0. The others may wait here for long, and sleep if not busy.
void cluster_broadcast(Cluster *cluster, void *data, int64_t bytes);
