// This worker's link to the others. The files of this folder make Shoal's only MPI calls.
// Unless noted, every rank calls each function, in the same order.
#pragma once

#include "common/tensor/layout.h"

typedef struct Cluster Cluster;

// Local.
int cluster_rank(const Cluster *cluster);
int cluster_size(const Cluster *cluster);

// Local. This rank's share of its host's shared-memory window, aligned for vectors, or NULL.
void *cluster_window(const Cluster *cluster);
int64_t cluster_window_bytes(const Cluster *cluster);

// Local, cheap, and safe on any thread. Shows the watchdog that this worker is getting on, and
// names the node that it is at. `node` may be NULL, and stays valid until the next call.
void cluster_progress(Cluster *cluster, const char *node);

// Returns true if `ok` holds on every rank. Otherwise all get the lowest failing rank's error.
// If `choice` is not NULL, all ranks get rank 0's in the same round.
bool cluster_agree(Cluster *cluster, bool ok, int64_t *choice, Error *error);
