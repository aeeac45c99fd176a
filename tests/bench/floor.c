// What the hardware allows, on every core that this process may use.
//
//     bench_floor                         prints float32 operations a second
//     bench_floor READ WRITTEN UPDATED    prints the seconds that it takes to move so many bytes,
//                                         again and again, so from whatever cache holds them
#include "timing.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define VECTOR_BYTES 64
#define STORE_PAST_CACHES _mm512_stream_ps
#elif defined(__AVX__)
#include <immintrin.h>
#define VECTOR_BYTES 32
#define STORE_PAST_CACHES _mm256_stream_ps
#else
#define VECTOR_BYTES 16
#define STORE_PAST_CACHES(to, value) (*(Vector *)(to) = (value))
#endif

typedef float Vector __attribute__((vector_size(VECTOR_BYTES)));

enum {
    SUMS = 12, // independent, to hide a multiply-add's latency
    MULTIPLY_ADDS = 1 << 20,
    TRIALS = 7,
    STREAMS = 4, // one core's prefetchers fetch more from several places than from one
    PIECE = 2048 / VECTOR_BYTES,
    HUGE_PAGE = 2 << 20,
    TRIAL_BYTES = 32 << 20, // at least, so that a trial outlasts the barrier
};

typedef enum {
    READ,
    WRITTEN,
    UPDATED,
    KINDS
} Kind;

// Each way of moving bytes is tried, and the fastest counts.
typedef struct {
    int streams;
    bool past_caches;
} Way;

typedef struct {
    pthread_t thread;
    int core;
    Vector *arrays[KINDS];
    double seconds; // of one round: the least of the ways' medians
} Worker;

static int64_t lengths[KINDS], longest; // of each worker's arrays, in vectors
static int64_t rounds = 1;              // in a trial
static pthread_barrier_t barrier;
static volatile float sink, one = 1;

static void keep(Vector value) {
    float total = 0;
    for (size_t i = 0; i < VECTOR_BYTES / sizeof(float); i++)
        total += value[i];
    sink = total;
}

static void multiply_and_add(void) {
    Vector factor = (Vector){0} + one / 2, sums[SUMS], total = {0};
    for (int i = 0; i < SUMS; i++)
        sums[i] = factor * (float)i;
    for (int step = 0; step < MULTIPLY_ADDS; step++) {
#pragma GCC unroll SUMS
        for (int i = 0; i < SUMS; i++)
            sums[i] = sums[i] * factor + factor;
    }
    for (int i = 0; i < SUMS; i++)
        total += sums[i];
    keep(total);
}

// Moves STREAMS vectors at a time: `apart` from each other, and `step` on from the last ones.
static inline void move_piece(Kind kind, Vector *at, int64_t count, int64_t step, int64_t apart,
                              bool past_caches, Vector sums[STREAMS]) {
    for (int64_t i = 0; i < count; i++, at += step) {
#pragma GCC unroll STREAMS
        for (int stream = 0; stream < STREAMS; stream++) {
            Vector *place = at + stream * apart;
            if (kind == READ)
                sums[stream] += *place;
            else if (kind == UPDATED)
                *place = -*place;
            else if (past_caches)
                STORE_PAST_CACHES((float *)place, sums[stream]);
            else
                *place = sums[stream];
        }
    }
}

// The arrays advance together, a piece at a time, as they would in a fused loop.
static void move_bytes(Worker *worker, Way way) {
    Vector sums[STREAMS] = {0};
    int64_t pieces = longest / PIECE + 1, done[KINDS] = {0}, step = STREAMS / way.streams,
            each[KINDS];
    for (int kind = 0; kind < KINDS; kind++)
        each[kind] = lengths[kind] / STREAMS / pieces + 1;
    for (int64_t piece = 0; piece < pieces; piece++) {
#pragma GCC unroll KINDS
        for (int kind = 0; kind < KINDS; kind++) {
            int64_t total = lengths[kind] / STREAMS, left = total - done[kind];
            int64_t count = left < each[kind] ? left : each[kind];
            move_piece((Kind)kind, worker->arrays[kind] + done[kind] * step, count, step,
                       way.streams == 1 ? 1 : total, way.past_caches, sums);
            done[kind] += count;
        }
    }
    keep(sums[0] + sums[1] + sums[2] + sums[3]);
}

static double median_round(Worker *worker, Way way) {
    double seconds[TRIALS];
    for (int trial = 0; trial < TRIALS; trial++) {
        pthread_barrier_wait(&barrier);
        double start = now();
        for (int64_t round = 0; round < rounds; round++)
            longest ? move_bytes(worker, way) : multiply_and_add();
        seconds[trial] = (now() - start) / (double)rounds;
    }
    qsort(seconds, TRIALS, sizeof *seconds, compare_times);
    return seconds[TRIALS / 2];
}

static void *work(void *argument) {
    static const Way ways[] = {{1, false}, {STREAMS, false}, {1, true}, {STREAMS, true}};
    Worker *worker = argument;
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(worker->core, &cores);
    sched_setaffinity(0, sizeof cores, &cores);
    for (int kind = 0; kind < KINDS; kind++) {
        size_t bytes = ((size_t)lengths[kind] * VECTOR_BYTES / HUGE_PAGE + 1) * HUGE_PAGE;
        worker->arrays[kind] = aligned_alloc(HUGE_PAGE, bytes);
        if (!worker->arrays[kind])
            abort();
        madvise(worker->arrays[kind], bytes, MADV_HUGEPAGE);
        memset(worker->arrays[kind], 1, bytes);
    }
    worker->seconds = INFINITY;
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        double seconds = median_round(worker, ways[i]);
        worker->seconds = seconds < worker->seconds ? seconds : worker->seconds;
    }
    return NULL;
}

int main(int argc, char **argv) {
    static Worker workers[CPU_SETSIZE];
    cpu_set_t cores;
    if ((argc != 1 && argc != 1 + KINDS) || sched_getaffinity(0, sizeof cores, &cores))
        return 2;
    int count = 0;
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &cores))
            workers[count++].core = core;
    for (int kind = 0; count && kind < argc - 1; kind++) {
        lengths[kind] = strtoll(argv[1 + kind], NULL, 10) / count / VECTOR_BYTES + 1;
        longest = lengths[kind] > longest ? lengths[kind] : longest;
        rounds = TRIAL_BYTES / VECTOR_BYTES / (longest + PIECE) + 1;
    }
    pthread_barrier_init(&barrier, NULL, (unsigned)count);
    for (int i = 0; i < count; i++)
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]))
            return 1;
    double seconds = 0;
    for (int i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        seconds += workers[i].seconds / count;
    }
    double operations = 2.0 * count * MULTIPLY_ADDS * SUMS * VECTOR_BYTES / sizeof(float);
    printf("%g\n", longest ? seconds : operations / seconds);
    return 0;
}
