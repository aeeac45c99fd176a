// Batches of non-blocking MPI messages, of any length.
#pragma once

#include "worker/collectives/link.h"

typedef struct {
    Cluster *cluster;
    MPI_Request *requests; // the caller's, with room for every chunk
    int count;
    int tag;
} Messages;

// A tag that no exchange under way has. All ranks draw tags in the same order.
int messages_next_tag(Cluster *cluster);

// How many requests a send or a receive of this length adds.
int64_t messages_chunks(const Cluster *cluster, int64_t bytes);

// Between two ranks, messages with one tag arrive in order. Nothing is sent for no bytes.
void messages_send(Messages *messages, int rank, const void *data, int64_t bytes);
void messages_receive(Messages *messages, int rank, void *data, int64_t bytes);

// Waits for all, and empties the batch.
void messages_wait(Messages *messages);

// From rank 0 of `communicator` to the rest. Returns when this rank's part is done.
void messages_broadcast(Cluster *cluster, MPI_Comm communicator, void *data, int64_t bytes);
