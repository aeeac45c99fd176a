#include "worker/collectives/host.h"

#include "common/base/numbers.h"
#include "worker/cpu/bell.h"

#include <errno.h>
#include <glib.h>
#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    MAX_WINDOW_BYTES = 256 << 20,
    WINDOW_GRAIN = 64 << 10, // a multiple of every page size
    MPI_OWN_BYTES = 4 << 20, // what Open MPI's transport keeps in the same folder for each rank
};

typedef struct {
    // Meetings use the two in turn, so a rank can write while slower ones still read.
    alignas(CACHE_LINE_BYTES) char boxes[2][MAILBOX_BYTES];
} Mailboxes;

struct Hall {
    alignas(CACHE_LINE_BYTES) _Atomic uint64_t arrivals;
    Bell all_arrived;
    Mailboxes mail[];
};

static int64_t hall_bytes(int ranks) {
    return round_up((int64_t)(sizeof(Hall) + ranks * sizeof(Mailboxes)), WINDOW_GRAIN);
}

static const char *backing_folder(void) {
    const char *chosen = g_getenv("OMPI_MCA_osc_sm_backing_directory");
    return chosen ? chosen : "/dev/shm";
}

int64_t host_affordable_window(int ranks) {
    struct statvfs space;
    if (g_strcmp0(g_getenv("SHOAL_WINDOW"), "0") == 0 || statvfs(backing_folder(), &space) != 0)
        return -1;
    int64_t available = (int64_t)(space.f_bavail * space.f_frsize) - (int64_t)ranks * MPI_OWN_BYTES;
    int64_t room = available / 2 - hall_bytes(ranks) - WINDOW_GRAIN;
    if (room < 0)
        return -1;
    // A power of two, so that plans seldom change with what other processes happen to hold.
    int64_t share = power_of_two_within(room / ranks);
    return share < WINDOW_GRAIN ? 0 : MIN(share, MAX_WINDOW_BYTES);
}

Host host_create(MPI_Comm communicator, int64_t window_bytes) {
    Host host = {.window_bytes = window_bytes};
    MPI_Comm_rank(communicator, &host.rank);
    MPI_Comm_size(communicator, &host.size);
    MPI_Aint bytes = WINDOW_GRAIN + hall_bytes(host.size) + host.size * window_bytes;
    char *base;
    int unit;
    MPI_Win_allocate_shared(host.rank == 0 ? bytes : 0, 1, MPI_INFO_NULL, communicator, &base,
                            &host.memory);
    MPI_Win_shared_query(host.memory, 0, &bytes, &unit, &base);
    // Each process maps it at another address, but all at the same place within a page.
    int64_t page = sysconf(_SC_PAGESIZE);
    base += (page - (int64_t)((uintptr_t)base % (uintptr_t)page)) % page;
    host.hall = (Hall *)base;
    host.windows = base + hall_bytes(host.size);
    if (host.rank == 0)
        memset(host.hall, 0, (size_t)hall_bytes(host.size));
    MPI_Barrier(communicator);
    return host;
}

void host_free(Host *host) {
    if (host->hall)
        MPI_Win_free(&host->memory);
}

void host_meet(Host *host, bool crowded) {
    uint64_t earlier = host->meetings++;
    if (host->size == 1)
        return;
    if (atomic_fetch_add(&host->hall->arrivals, 1) + 1 == host->meetings * (uint64_t)host->size)
        bell_ring(&host->hall->all_arrived);
    else
        bell_wait(&host->hall->all_arrived, (unsigned)earlier, crowded);
}

void *host_outbox(const Host *host) {
    return host->hall->mail[host->rank].boxes[(host->meetings + 1) % 2];
}

void *host_mailbox(const Host *host, int rank) {
    return host->hall->mail[rank].boxes[host->meetings % 2];
}

char *host_window(const Host *host, int rank) {
    return host->window_bytes > 0 ? host->windows + rank * host->window_bytes : NULL;
}

bool host_window_holds(const Host *host, const void *address) {
    return (uintptr_t)address - (uintptr_t)host_window(host, host->rank) <
           (uintptr_t)host->window_bytes;
}

char *host_counterpart(const Host *host, int rank, const void *address) {
    return (char *)address + (rank - host->rank) * host->window_bytes;
}

bool host_reserve_window(Host *host, int64_t bytes, Error *error) {
    if (bytes > host->window_bytes)
        return FAIL(error, ERROR_PRECONDITION,
                    "the program was planned for a larger shared-memory window than there is");
    if (bytes <= host->reserved_bytes)
        return true;
    // Touching a page that a full folder cannot supply would raise SIGBUS. Kernels before
    // Linux 5.14 do not know this advice, and there the risk remains.
    if (madvise(host_window(host, host->rank), (size_t)bytes, MADV_POPULATE_WRITE) != 0 &&
        errno != EINVAL)
        return FAIL(error, ERROR_EXHAUSTED,
                    "%s has no room left for the shared-memory window; free some, or set "
                    "SHOAL_WINDOW=0",
                    backing_folder());
    host->reserved_bytes = bytes;
    return true;
}
