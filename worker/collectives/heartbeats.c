#include "worker/collectives/heartbeats.h"

#include <glib.h>
#include <mpi.h>

enum {
    // A probe that finds nothing takes in what has arrived, for the next one to find.
    PROBES = 3
};

struct Heartbeats {
    MPI_Comm communicator;
    int listener;
    int first_reporter;
    int end_reporter;
    Heartbeat outgoing;
    MPI_Request sending;
    bool *finished; // by rank: its last beat has come
};

Heartbeats *heartbeats_open(void) {
    Heartbeats *heartbeats = g_new0(Heartbeats, 1);
    int rank;
    int size;
    MPI_Comm_dup(MPI_COMM_WORLD, &heartbeats->communicator);
    MPI_Comm_rank(heartbeats->communicator, &rank);
    MPI_Comm_size(heartbeats->communicator, &size);
    heartbeats->listener = rank == 0 ? 1 : 0;
    heartbeats->first_reporter = rank == 0 ? 1 : 0;
    heartbeats->end_reporter = rank == 0 ? size : rank == 1;
    heartbeats->sending = MPI_REQUEST_NULL;
    heartbeats->finished = g_new0(bool, size);
    return heartbeats;
}

void heartbeats_send(Heartbeats *heartbeats, const Heartbeat *beat) {
    int sent;
    MPI_Test(&heartbeats->sending, &sent, MPI_STATUS_IGNORE);
    if (!sent)
        return;
    heartbeats->outgoing = *beat;
    MPI_Isend(&heartbeats->outgoing, sizeof *beat, MPI_BYTE, heartbeats->listener, 0,
              heartbeats->communicator, &heartbeats->sending);
}

static void receive_from(Heartbeats *heartbeats, int rank, Heartbeat *beat) {
    MPI_Recv(beat, sizeof *beat, MPI_BYTE, rank, 0, heartbeats->communicator, MPI_STATUS_IGNORE);
    heartbeats->finished[rank] = beat->last;
}

bool heartbeats_receive(Heartbeats *heartbeats, Heartbeat *beat, int *rank) {
    int found = false;
    MPI_Status status;
    for (int i = 0; i < PROBES && !found; i++)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, heartbeats->communicator, &found, &status);
    if (!found)
        return false;
    *rank = status.MPI_SOURCE;
    receive_from(heartbeats, *rank, beat);
    return !beat->last;
}

void heartbeats_greet(Heartbeats *heartbeats, const Heartbeat *beat, Heartbeat *beats) {
    heartbeats_send(heartbeats, beat);
    for (int rank = heartbeats->first_reporter; rank < heartbeats->end_reporter; rank++)
        receive_from(heartbeats, rank, &beats[rank]);
    MPI_Wait(&heartbeats->sending, MPI_STATUS_IGNORE);
}

void heartbeats_close(Heartbeats *heartbeats) {
    Heartbeat last = {.last = true};
    MPI_Request requests[] = {heartbeats->sending, MPI_REQUEST_NULL};
    MPI_Isend(&last, sizeof last, MPI_BYTE, heartbeats->listener, 0, heartbeats->communicator,
              &requests[1]);
    for (int rank = heartbeats->first_reporter; rank < heartbeats->end_reporter; rank++)
        for (Heartbeat beat; !heartbeats->finished[rank];)
            receive_from(heartbeats, rank, &beat);
    MPI_Waitall(G_N_ELEMENTS(requests), requests, MPI_STATUSES_IGNORE);
    MPI_Comm_free(&heartbeats->communicator);
    g_free(heartbeats->finished);
    g_free(heartbeats);
}
