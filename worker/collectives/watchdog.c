#include "worker/collectives/watchdog.h"

#include "common/base/error.h"
#include "worker/collectives/heartbeats.h"
#include "worker/collectives/undertaker.h"
#include "worker/worker.h"

#include <fcntl.h>
#include <glib.h>
#include <mpi.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define TICKS_PER_TIMEOUT 10
#define SHORTEST_TICK_SECONDS 0.01
#define LONGEST_TICK_SECONDS 0.25
#define WORKING_SHARE 0.001 // of a processor, above which a worker counts as computing
#define LEAST_JOINING_SECONDS 10.0
#define ABORT_SECONDS 3
#define PATIENT_SECONDS 5.0
#define ERRAND_SECONDS                                                                             \
    3.0 // added to the timeout between orders, so that a reader can first name its file
#define DEPUTY_SECONDS 2.0 // how much longer the others wait, so that only one rank speaks

typedef enum {
    PHASE_JOINING,
    PHASE_WATCHING,
    PHASE_LEAVING,
    PHASE_OVER,
} Phase;

// When a rank was last heard from, and last seen to get on or to need no watching.
typedef struct {
    double heard;
    double moved;
} Sighting;

struct Watchdog {
    // The compute threads write these without the lock.
    atomic_bool progressed;
    atomic_bool waiting;
    _Atomic(const char *) node;
    atomic_bool busy;
    atomic_bool impatient;
    GMutex node_lock; // held while `node` is read

    GMutex lock; // guards the rest
    GCond wake;
    GThread *thread;
    Phase phase;
    double timeout;
    double tick;
    double now; // since the phase began; counted in ticks, so a suspended job loses no time
    double cluster_moved;
    double computed_seconds;
    double stopping_seconds;
    double stalled_seconds; // between orders
    int whereabouts;        // the launcher's file, or -1
    int rank;
    int workers;
    Heartbeats *heartbeats; // NULL for a single worker
    Heartbeat *beats;       // the latest, by rank
    Sighting *sightings;
};

static atomic_bool stop_is_asked;
static atomic_bool has_errands;

void watchdog_expect_progress(bool expects) {
    has_errands = expects;
}

void watchdog_ask_stop(void) {
    stop_is_asked = true;
}

bool watchdog_stop_is_asked(void) {
    return stop_is_asked;
}

bool watchdog_is_impatient(const Watchdog *watchdog) {
    return atomic_load_explicit(&watchdog->impatient, memory_order_relaxed);
}

static _Noreturn PRINTF_LIKE(2) void end_job(const Watchdog *watchdog, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "shoal: %s\n", message);
    alarm(ABORT_SECONDS); // MPI_Abort waits for the launcher, which may be out of reach
    undertaker_start();
    if (watchdog->heartbeats)
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    _exit(EXIT_FAILURE);
}

static _Noreturn void blame(const Watchdog *watchdog, int rank, const char *fault) {
    const Heartbeat *beat = &watchdog->beats[rank];
    char *place = beat->node[0] ? g_strdup_printf(", last seen at node '%s'", beat->node) : "";
    end_job(watchdog, "worker %d on %s%s%s %s for %g s (--timeout); ending the job", rank,
            beat->host, place, place[0] ? "," : "", fault, watchdog->timeout);
}

static double seconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static Heartbeat take_pulse(Watchdog *watchdog) {
    Heartbeat beat = watchdog->beats[watchdog->rank];
    beat.busy = atomic_load(&watchdog->busy);
    beat.waiting = atomic_load(&watchdog->waiting);
    double computed = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - seconds_on(CLOCK_THREAD_CPUTIME_ID);
    bool computing = computed - watchdog->computed_seconds > WORKING_SHARE * watchdog->tick;
    watchdog->computed_seconds = computed;
    beat.progress += atomic_exchange(&watchdog->progressed, false) || (computing && !beat.waiting);
    g_mutex_lock(&watchdog->node_lock);
    const char *node = atomic_load(&watchdog->node);
    g_strlcpy(beat.node, node ? node : "", sizeof beat.node);
    g_mutex_unlock(&watchdog->node_lock);
    beat.stopping = stop_is_asked;
    if (node && watchdog->whereabouts >= 0 &&
        pwrite(watchdog->whereabouts, beat.node, sizeof beat.node,
               (off_t)watchdog->rank * WHEREABOUTS_BYTES) < 0)
        watchdog->whereabouts = -1;
    return beat;
}

static void record(Watchdog *watchdog, int rank, const Heartbeat *beat) {
    Sighting *sighting = &watchdog->sightings[rank];
    bool progressed = beat->progress != watchdog->beats[rank].progress;
    sighting->heard = watchdog->now;
    if (progressed || !beat->busy || beat->waiting)
        sighting->moved = watchdog->now;
    if (progressed || !beat->busy || !beat->waiting)
        watchdog->cluster_moved = watchdog->now;
    watchdog->beats[rank] = *beat;
    if (beat->stopping)
        watchdog_ask_stop();
}

static bool is_overdue(const Watchdog *watchdog, double since) {
    return watchdog->now - since > watchdog->timeout;
}

static void judge(const Watchdog *watchdog) {
    int judged = watchdog->rank == 0 ? watchdog->workers : 1;
    double grace = watchdog->rank > 1 ? DEPUTY_SECONDS : 0;
    for (int rank = 0; rank < judged; rank++) {
        const Sighting *sighting = &watchdog->sightings[rank];
        if (is_overdue(watchdog, sighting->heard + grace))
            blame(watchdog, rank, "has not responded");
        if (watchdog->rank == 0 && sighting->heard - sighting->moved > watchdog->timeout)
            blame(watchdog, rank, "has made no progress");
    }
    // A worker that stops while it waits looks like this too, so give its silence time to show.
    if (watchdog->rank == 0 && is_overdue(watchdog, watchdog->cluster_moved + watchdog->timeout))
        blame(watchdog, 0, "and all the others have waited for each other");
}

// As by a pager, which may take as long as its user likes.
static bool output_is_held_up(void) {
    struct pollfd streams[] = {{STDOUT_FILENO, POLLOUT}, {STDERR_FILENO, POLLOUT}};
    return poll(streams, G_N_ELEMENTS(streams), 0) < (int)G_N_ELEMENTS(streams);
}

static void judge_errands(Watchdog *watchdog, const Heartbeat *beat) {
    bool is_stalled = has_errands && !beat->busy && !beat->waiting &&
                      beat->progress == watchdog->beats[watchdog->rank].progress &&
                      !output_is_held_up();
    watchdog->stalled_seconds = is_stalled ? watchdog->stalled_seconds + watchdog->tick : 0;
    if (watchdog->timeout > 0 && watchdog->stalled_seconds > watchdog->timeout + ERRAND_SECONDS)
        blame(watchdog, watchdog->rank, "has waited for a file");
}

static void watch(Watchdog *watchdog) {
    Heartbeat beat = take_pulse(watchdog);
    judge_errands(watchdog, &beat);
    record(watchdog, watchdog->rank, &beat);
    if (watchdog->heartbeats) {
        heartbeats_send(watchdog->heartbeats, &beat);
        for (int rank; heartbeats_receive(watchdog->heartbeats, &beat, &rank);)
            record(watchdog, rank, &beat);
    }
    watchdog->stopping_seconds += stop_is_asked ? watchdog->tick : 0;
    watchdog->impatient = watchdog->stopping_seconds > PATIENT_SECONDS;
    if (watchdog->timeout > 0)
        judge(watchdog);
}

static void check_deadline(const Watchdog *watchdog) {
    double limit = MAX(watchdog->timeout, LEAST_JOINING_SECONDS);
    double grace = watchdog->rank == 0 ? 0 : DEPUTY_SECONDS;
    if (watchdog->timeout > 0 && watchdog->now > limit + grace)
        end_job(watchdog, "worker %d on %s has waited %g s for the others to %s; ending the job",
                watchdog->rank, g_get_host_name(), limit,
                watchdog->phase == PHASE_JOINING ? "start" : "stop");
}

static void *keep_watch(void *argument) {
    Watchdog *watchdog = argument;
    g_mutex_lock(&watchdog->lock);
    while (watchdog->phase != PHASE_OVER) {
        int64_t until = g_get_monotonic_time() + (int64_t)(watchdog->tick * G_USEC_PER_SEC);
        if (g_cond_wait_until(&watchdog->wake, &watchdog->lock, until))
            continue;
        watchdog->now += watchdog->tick;
        if (watchdog->phase == PHASE_WATCHING)
            watch(watchdog);
        else
            check_deadline(watchdog);
    }
    g_mutex_unlock(&watchdog->lock);
    return NULL;
}

// A rank that is killed cannot say where it was, so it keeps that in a file for the launcher.
static int open_whereabouts(void) {
    const char *path = g_getenv(WHEREABOUTS_VARIABLE);
    return path ? open(path, O_WRONLY | O_CLOEXEC) : -1;
}

Watchdog *watchdog_create(double timeout_seconds, int rank) {
    Watchdog *watchdog = g_new0(Watchdog, 1);
    double tick = timeout_seconds > 0 ? timeout_seconds / TICKS_PER_TIMEOUT : LONGEST_TICK_SECONDS;
    watchdog->timeout = timeout_seconds;
    watchdog->tick = CLAMP(tick, SHORTEST_TICK_SECONDS, LONGEST_TICK_SECONDS);
    watchdog->rank = rank;
    watchdog->whereabouts = open_whereabouts();
    g_mutex_init(&watchdog->node_lock);
    g_mutex_init(&watchdog->lock);
    g_cond_init(&watchdog->wake);
    watchdog->thread = g_thread_new("watchdog", keep_watch, watchdog);
    return watchdog;
}

// Returns the heartbeats of the phase before.
static Heartbeats *enter_phase(Watchdog *watchdog, Phase phase, Heartbeats *heartbeats) {
    g_mutex_lock(&watchdog->lock);
    Heartbeats *previous = watchdog->heartbeats;
    watchdog->heartbeats = heartbeats;
    watchdog->phase = phase;
    watchdog->now = 0;
    g_cond_signal(&watchdog->wake);
    g_mutex_unlock(&watchdog->lock);
    return previous;
}

void watchdog_begin(Watchdog *watchdog, int workers) {
    watchdog->workers = workers;
    watchdog->beats = g_new0(Heartbeat, workers);
    watchdog->sightings = g_new0(Sighting, workers);
    Heartbeat *own = &watchdog->beats[watchdog->rank];
    g_strlcpy(own->host, g_get_host_name(), sizeof own->host);
    Heartbeats *heartbeats = workers > 1 ? heartbeats_open() : NULL;
    if (heartbeats)
        heartbeats_greet(heartbeats, own, watchdog->beats);
    enter_phase(watchdog, PHASE_WATCHING, heartbeats);
}

void watchdog_end(Watchdog *watchdog) {
    Heartbeats *heartbeats = enter_phase(watchdog, PHASE_LEAVING, NULL);
    if (heartbeats)
        heartbeats_close(heartbeats);
}

void watchdog_free(Watchdog *watchdog) {
    enter_phase(watchdog, PHASE_OVER, NULL);
    g_thread_join(watchdog->thread);
    g_cond_clear(&watchdog->wake);
    g_mutex_clear(&watchdog->lock);
    g_mutex_clear(&watchdog->node_lock);
    if (watchdog->whereabouts >= 0)
        close(watchdog->whereabouts);
    g_free(watchdog->beats);
    g_free(watchdog->sightings);
    g_free(watchdog);
}

void watchdog_progress(Watchdog *watchdog, const char *node) {
    // Reading first keeps the cache line shared among the threads that call this.
    if (!atomic_load_explicit(&watchdog->progressed, memory_order_relaxed))
        atomic_store_explicit(&watchdog->progressed, true, memory_order_relaxed);
    if (node)
        atomic_store_explicit(&watchdog->node, node, memory_order_release);
}

void watchdog_set_waiting(Watchdog *watchdog, bool waiting) {
    atomic_store_explicit(&watchdog->waiting, waiting, memory_order_relaxed);
    watchdog_progress(watchdog, NULL);
}

void watchdog_set_busy(Watchdog *watchdog, bool busy) {
    atomic_store_explicit(&watchdog->busy, busy, memory_order_relaxed);
    watchdog_progress(watchdog, NULL);
    if (busy)
        return;
    g_mutex_lock(&watchdog->node_lock);
    atomic_store_explicit(&watchdog->node, NULL, memory_order_relaxed);
    g_mutex_unlock(&watchdog->node_lock);
}
