// What the files of this folder know of a cluster.
#pragma once

#include "worker/collectives/cluster.h"
#include "worker/collectives/exchange.h"
#include "worker/collectives/host.h"
#include "worker/collectives/watchdog.h"

// Ranks that exchange messages among themselves. Shards are dealt by position in the team.
typedef struct {
    int *ranks;
    int size;
    int self; // this rank's position
} Team;

typedef struct Courier Courier; // courier.h
typedef struct Scratch Scratch; // scratch.h

struct Cluster {
    bool uses_mpi;
    Team everyone;
    Host host;

    // Rail i has the rank at position i of each host, so there are as many as the smallest host has
    // ranks. Each carries its own slice of a reduction between hosts. Rail 0 is the hosts' leaders.
    int hosts;
    int rails;
    Team rail; // this rank's, if its position is below `rails`

    int workers_per_host;
    int64_t memory_share;
    int machine_rank;
    int machine_size;
    int local_rank;
    int local_size;
    bool crowded;
    bool busy;
    bool alone;
    _Atomic bool cancelled;
    int64_t chunk_bytes;
    int64_t buffer_bytes;
    unsigned tags_issued;
    _Atomic int64_t arrivals; // of chunks, by which a long transfer shows progress
    Exchange *minimum;        // of two integers
    Watchdog *watchdog;
    Courier *courier;
    Scratch *scratch;
};

// Returns once all ranks of the host have called it. See host_meet.
static inline void cluster_meet_host(Cluster *cluster) {
    watchdog_set_waiting(cluster->watchdog, true);
    host_meet(&cluster->host, cluster->crowded);
    watchdog_set_waiting(cluster->watchdog, false);
}
