// The memory that the ranks of one host share: a barrier, small mailboxes and the window.
// Without shared memory, each rank counts as a host of its own.
#pragma once

#include "common/base/error.h"

#include <mpi.h>
#include <stdint.h>

enum {
    MAILBOX_BYTES = 8 << 10
};

typedef struct Hall Hall;

typedef struct {
    int rank; // among the host's ranks
    int size;
    int64_t window_bytes; // of each rank
    int64_t reserved_bytes;
    uint64_t meetings;
    Hall *hall; // NULL without shared memory
    char *windows;
    MPI_Win memory;
} Host;

#define HOST_ALONE ((Host){.size = 1})

// The window that each of a host's ranks could have now. It is 0 if there is room for mailboxes
// only, and negative if there is none at all or the user wants no shared memory.
int64_t host_affordable_window(int ranks);

// All ranks of `communicator` call these together.
Host host_create(MPI_Comm communicator, int64_t window_bytes);
void host_free(Host *host);

// Returns once all of the host's ranks have called it. What they wrote before is then visible.
void host_meet(Host *host, bool crowded);

// What a rank puts in its outbox before a meeting is in its mailbox from then until the next one.
void *host_outbox(const Host *host);
void *host_mailbox(const Host *host, int rank);

char *host_window(const Host *host, int rank);
bool host_window_holds(const Host *host, const void *address); // in this rank's share
bool host_reserve_window(Host *host, int64_t bytes, Error *error);

// The place in `rank`'s share of the window that corresponds to one in this rank's.
char *host_counterpart(const Host *host, int rank, const void *address);
