#include "worker/cpu/pool.h"

#include "worker/cpu/bell.h"
#include "worker/cpu/cores.h"

#include <errno.h>
#include <pthread.h>
#include <stdalign.h>

enum {
    MAX_THREADS = 4096,
    DOOR_OPEN = 1 << 30,
};

// A thread and its range of the tasks. It works from the front, and others steal from the back.
typedef struct {
    alignas(CACHE_LINE_BYTES) _Atomic int64_t unclaimed;
    _Atomic int64_t end;
    int64_t start;
    Pool *pool;
    pthread_t thread;
} Lane;

// Helpers join a run through a door, which thread 0 closes once all tasks are claimed. So a run
// never waits for a helper that is slow to wake, or that has no processor.
struct Pool {
    alignas(CACHE_LINE_BYTES) Bell started;
    atomic_uint door; // DOOR_OPEN, plus the number of helpers inside
    PoolTask task;
    void *context;
    alignas(CACHE_LINE_BYTES) Bell emptied; // the last helper left through a closed door
    alignas(CACHE_LINE_BYTES) atomic_bool stopping;
    Lane *lanes;
    int threads;
    int running; // threads that exist, which is fewer only if creation failed
    bool crowded;
    int first_share; // thread 0's among `shares`, which counts the threads of all local workers
    int shares;
    Cores cores;
};

static int default_threads(const Cores *cores, int local_size) {
    return MAX(1, cores_usable(cores) / local_size);
}

int pool_default_threads(int local_size) {
    Cores cores;
    cores_discover(&cores);
    return default_threads(&cores, local_size);
}

static bool claim(Lane *lane) {
    return atomic_load(&lane->unclaimed) > 0 && atomic_fetch_sub(&lane->unclaimed, 1) > 0;
}

static void work(Pool *pool, int thread) {
    PoolTask task = pool->task;
    void *context = pool->context;
    Lane *own = &pool->lanes[thread];
    for (int64_t next = own->start; claim(own); next++)
        task(context, next, thread);
    for (int i = 1; i < pool->threads; i++) {
        Lane *other = &pool->lanes[(thread + i) % pool->threads];
        while (claim(other))
            task(context, atomic_fetch_sub(&other->end, 1) - 1, thread);
    }
}

static bool enter(Pool *pool) {
    unsigned door = atomic_load(&pool->door);
    while (door & DOOR_OPEN)
        if (atomic_compare_exchange_weak(&pool->door, &door, door + 1))
            return true;
    return false;
}

static void settle_thread(const Pool *pool, int thread) {
    cpu_set_t share = cores_share(&pool->cores, pool->first_share + thread, pool->shares);
    sched_setaffinity(0, sizeof share, &share); // a refusal costs only speed
}

static void *help(void *argument) {
    Lane *lane = argument;
    Pool *pool = lane->pool;
    int thread = (int)(lane - pool->lanes);
    settle_thread(pool, thread);
    flush_subnormals(true);
    unsigned seen = 0;
    for (;;) {
        seen = bell_wait(&pool->started, seen, pool->crowded);
        if (atomic_load(&pool->stopping))
            return NULL;
        if (!enter(pool))
            continue;
        work(pool, thread);
        if (atomic_fetch_sub(&pool->door, 1) == 1)
            bell_ring(&pool->emptied);
    }
}

Pool *pool_create(int threads, int local_rank, int local_size, Error *error) {
    if (threads < 0 || threads > MAX_THREADS) {
        error_set(error, ERROR_INVALID, "a worker can have 1 to %d threads, not %d", MAX_THREADS,
                  threads);
        return NULL;
    }
    Pool *pool = g_aligned_alloc0(1, sizeof *pool, alignof(Pool));
    cores_discover(&pool->cores);
    pool->threads = threads > 0 ? threads : default_threads(&pool->cores, local_size);
    pool->first_share = local_rank * pool->threads;
    pool->shares = local_size * pool->threads;
    pool->crowded = cores_are_crowded(&pool->cores, pool->shares);
    pool->lanes = g_aligned_alloc0((size_t)pool->threads, sizeof(Lane), alignof(Lane));
    for (pool->running = 1; pool->running < pool->threads; pool->running++) {
        Lane *lane = &pool->lanes[pool->running];
        lane->pool = pool;
        errno = pthread_create(&lane->thread, NULL, help, lane);
        if (errno != 0) {
            error_set_from_errno(error, "cannot start %d threads", pool->threads);
            pool_free(pool);
            return NULL;
        }
    }
    settle_thread(pool, 0);
    return pool;
}

void pool_pin_caller(const Pool *pool, bool pinned) {
    if (pinned)
        settle_thread(pool, 0);
    else
        sched_setaffinity(0, sizeof pool->cores.allowed, &pool->cores.allowed);
}

void pool_free(Pool *pool) {
    if (!pool)
        return;
    atomic_store(&pool->stopping, true);
    bell_ring(&pool->started);
    for (int i = 1; i < pool->running; i++)
        pthread_join(pool->lanes[i].thread, NULL);
    pool_pin_caller(pool, false);
    g_aligned_free(pool->lanes);
    g_aligned_free(pool);
}

int pool_threads(const Pool *pool) {
    return pool->threads;
}

Range pool_local_share(const Pool *pool, int64_t count) {
    return shard_range(count, 1, pool->first_share / pool->threads, pool->shares / pool->threads);
}

static void run_together(Pool *pool, int64_t count, PoolTask task, void *context) {
    for (int i = 0; i < pool->threads; i++) {
        Lane *lane = &pool->lanes[i];
        Range range = shard_range(count, 1, i, pool->threads);
        lane->start = range.start;
        atomic_store_explicit(&lane->end, range.end, memory_order_relaxed);
        atomic_store_explicit(&lane->unclaimed, range.end - range.start, memory_order_relaxed);
    }
    unsigned emptied = atomic_load(&pool->emptied.rings);
    pool->task = task;
    pool->context = context;
    atomic_store_explicit(&pool->door, DOOR_OPEN, memory_order_release);
    bell_ring(&pool->started);
    work(pool, 0);
    if (atomic_fetch_sub(&pool->door, DOOR_OPEN) != DOOR_OPEN)
        bell_wait(&pool->emptied, emptied, pool->crowded);
}

void pool_run(Pool *pool, int64_t count, PoolTask task, void *context) {
    bool flushed = flush_subnormals(true);
    if (count > 1 && pool->threads > 1)
        run_together(pool, count, task, context);
    else
        for (int64_t i = 0; i < count; i++)
            task(context, i, 0);
    flush_subnormals(flushed);
}
