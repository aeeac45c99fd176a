// Joining and leaving the job: who the ranks are, and which of them share cores and memory.
#include "worker/collectives/link.h"

#include "common/base/own_program.h"
#include "worker/collectives/courier.h"
#include "worker/collectives/scratch.h"
#include "worker/cpu/cores.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    // Far below MPI's 32-bit counts, so that a long transfer shows progress as it goes.
    DEFAULT_CHUNK_BYTES = 32 << 20
};

static int number_in_environment(const char *name) {
    const char *text = g_getenv(name);
    return text ? (int)strtol(text, NULL, 10) : -1;
}

int cluster_launched_rank(void) {
    static const char *const names[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"};
    int rank = -1;
    for (size_t i = 0; i < G_N_ELEMENTS(names) && rank < 0; i++)
        rank = number_in_environment(names[i]);
    return rank;
}

// The ranks of a communicator, by their numbers in the whole job.
static Team team_of(MPI_Comm communicator) {
    Team team;
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_rank(communicator, &team.self);
    MPI_Comm_size(communicator, &team.size);
    team.ranks = g_new(int, team.size);
    MPI_Allgather(&rank, 1, MPI_INT, team.ranks, 1, MPI_INT, communicator);
    return team;
}

static int64_t least_of_all(int64_t value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT64_T, MPI_MIN, MPI_COMM_WORLD);
    return value;
}

// A launcher may have bound ranks to cores or sockets. Only those bound alike divide their cores.
static void find_rivals(Cluster *cluster, MPI_Comm machine, int threads) {
    int position;
    int count;
    MPI_Comm_rank(machine, &position);
    MPI_Comm_size(machine, &count);
    Cores cores;
    cores_discover(&cores);
    g_autofree cpu_set_t *sets = g_new(cpu_set_t, count);
    MPI_Allgather(&cores.allowed, sizeof *sets, MPI_BYTE, sets, sizeof *sets, MPI_BYTE, machine);
    cluster->machine_rank = position;
    cluster->machine_size = count;
    cluster->local_size = 0;
    for (int i = 0; i < count; i++) {
        if (i == position)
            cluster->local_rank = cluster->local_size;
        cluster->local_size += CPU_EQUAL(&sets[i], &cores.allowed);
    }
    cluster->crowded =
        cores_are_crowded(&cores, cluster->local_size * CLAMP(threads, 1, CPU_SETSIZE));

    g_autofree uint64_t *groups = g_new(uint64_t, count);
    MPI_Allgather(&cores.memory_group, 1, MPI_UINT64_T, groups, 1, MPI_UINT64_T, machine);
    int in_group = 0;
    for (int i = 0; i < count; i++)
        in_group += groups[i] == cores.memory_group;
    cluster->memory_share = cores_memory_share(&cores, count, in_group);
}

// Every rank gets the same window, since all run the same memory plan.
static void share_memory(Cluster *cluster, MPI_Comm machine, int ranks_per_host) {
    int position;
    int count;
    MPI_Comm_rank(machine, &position);
    MPI_Comm_size(machine, &count);
    int64_t window_bytes = least_of_all(host_affordable_window(count));
    bool all_alone = least_of_all(count == 1);
    if (window_bytes < 0 || all_alone)
        return;
    MPI_Comm host;
    MPI_Comm_split(machine, ranks_per_host > 0 ? position / ranks_per_host : 0, position, &host);
    cluster->host = host_create(host, window_bytes);
    MPI_Comm_free(&host);
}

static void lay_rails(Cluster *cluster) {
    const Host *host = &cluster->host;
    cluster->rails = (int)least_of_all(host->size);
    bool in_run = host->size == cluster->rails && cluster_rank(cluster) % host->size == host->rank;
    cluster->workers_per_host = least_of_all(in_run) ? cluster->rails : 1;
    int leads = host->rank == 0;
    MPI_Allreduce(&leads, &cluster->hosts, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Comm rail;
    MPI_Comm_split(MPI_COMM_WORLD, host->rank, cluster_rank(cluster), &rail);
    cluster->rail = team_of(rail);
    MPI_Comm_free(&rail);
}

// Before any other exchange, since those may differ between builds.
static bool check_builds(Error *error) {
    typedef struct {
        char build[64];
        char host[64];
    } Identity;
    Identity own = {0};
    g_snprintf(own.build, sizeof own.build, "%s (build %.12s)", SHOAL_VERSION, own_build());
    g_strlcpy(own.host, g_get_host_name(), sizeof own.host);
    int count;
    MPI_Comm_size(MPI_COMM_WORLD, &count);
    g_autofree Identity *all = g_new(Identity, count);
    MPI_Allgather(&own, sizeof own, MPI_BYTE, all, sizeof own, MPI_BYTE, MPI_COMM_WORLD);
    for (int rank = 1; rank < count; rank++)
        if (strncmp(all[rank].build, all[0].build, sizeof own.build) != 0)
            return FAIL(error, ERROR_PRECONDITION,
                        "worker %d on %.63s is Shoal %.63s, but worker 0 is %.63s; install one "
                        "build everywhere",
                        rank, all[rank].host, all[rank].build, all[0].build);
    return true;
}

static void carry_on(G_GNUC_UNUSED int number) {}

// Once the others have gone, nobody watches a rank that is stopped, and any launcher would wait for
// it for ever. So it wakes itself. The handler is there since Linux does not repeat a timer whose
// signal is ignored.
static void leave_job(void) {
    timer_t timer;
    sigaction(SIGCONT, &(struct sigaction){.sa_handler = carry_on, .sa_flags = SA_RESTART}, NULL);
    struct sigevent waking = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    if (timer_create(CLOCK_MONOTONIC, &waking, &timer) == 0)
        timer_settime(timer, 0, &(struct itimerspec){{.tv_sec = 1}, {.tv_sec = 1}}, NULL);
    MPI_Finalize();
}

static bool join_job(Cluster *cluster, const ClusterOptions *options, Error *error) {
    // Probing for the other messaging layers takes Open MPI 200 ms.
    g_setenv("OMPI_MCA_pml", "ob1", false);
    int threading;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &threading);
    if (!(threading == MPI_THREAD_MULTIPLE ||
          FAIL(error, ERROR_PRECONDITION, "this MPI library lacks MPI_THREAD_MULTIPLE")) ||
        !check_builds(error)) {
        leave_job();
        return false;
    }
    cluster->uses_mpi = true;
    cluster->everyone = team_of(MPI_COMM_WORLD);
    MPI_Comm machine;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    find_rivals(cluster, machine, options->threads);
    share_memory(cluster, machine, options->ranks_per_host);
    MPI_Comm_free(&machine);
    lay_rails(cluster);
    courier_hire(cluster->courier);
    return true;
}

static bool stay_alone(Cluster *cluster, Error *error) {
    int tasks = number_in_environment("SLURM_STEP_NUM_TASKS");
    if (tasks > 1)
        return FAIL(error, ERROR_PRECONDITION,
                    "srun started %d tasks with no way to find each other; use srun --mpi=pmix",
                    tasks);
    cluster->everyone = (Team){g_new0(int, 1), 1, 0};
    Cores cores;
    cores_discover(&cores);
    cluster->memory_share = cores_memory_share(&cores, 1, 1);
    return true;
}

static void free_cluster(Cluster *cluster) {
    watchdog_free(cluster->watchdog);
    exchange_free(cluster->minimum);
    courier_free(cluster->courier);
    scratch_free(cluster->scratch);
    g_free(cluster->everyone.ranks);
    g_free(cluster->rail.ranks);
    g_free(cluster);
}

Cluster *cluster_start(const ClusterOptions *options, Error *error) {
    int rank = cluster_launched_rank();
    Cluster *cluster = g_new(Cluster, 1);
    *cluster = (Cluster){
        .host = HOST_ALONE,
        .hosts = 1,
        .rails = 1,
        .workers_per_host = 1,
        .machine_size = 1,
        .local_size = 1,
        .chunk_bytes = options->chunk_bytes > 0 ? options->chunk_bytes : DEFAULT_CHUNK_BYTES,
        .watchdog = watchdog_create(options->timeout_seconds, MAX(rank, 0)),
        .courier = courier_create(),
        .scratch = scratch_create(),
    };
    if (rank >= 0 ? !join_job(cluster, options, error) : !stay_alone(cluster, error)) {
        free_cluster(cluster);
        return NULL;
    }
    watchdog_begin(cluster->watchdog, cluster_size(cluster));
    Transfer pair = {{DTYPE_I64, DIMS(2)}, layout_partial(COMBINE_MIN)};
    cluster->minimum = exchange_create(cluster, &pair, 1, error);
    if (!cluster->minimum)
        g_error("%s", error->message); // a few bytes, like any of GLib's allocations
    return cluster;
}

void cluster_stop(Cluster *cluster) {
    if (!cluster)
        return;
    cluster_set_busy(cluster, false);
    cluster_minimum(cluster, 0); // everyone arrives here while the heartbeats still go
    watchdog_end(cluster->watchdog);
    if (cluster->uses_mpi) {
        host_free(&cluster->host);
        leave_job();
    }
    free_cluster(cluster);
}
