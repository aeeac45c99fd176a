#include "cli/stopwatch.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    MOST_LAPS = 1000000 // of a longer run, the last are kept
};

// In milliseconds.
struct Stopwatch {
    double set_up;
    double first;
    double *later;
    gint64 room;
    gint64 laps;
    double lap_start;
};

static double program_start;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec * 1e-6;
}

void stopwatch_mark_start(void) {
    program_start = now();
}

Stopwatch *stopwatch_create(gint64 steps) {
    Stopwatch *stopwatch = g_new0(Stopwatch, 1);
    stopwatch->room = MIN(steps, MOST_LAPS);
    stopwatch->later = g_new(double, (size_t)stopwatch->room);
    stopwatch->lap_start = now();
    stopwatch->set_up = stopwatch->lap_start - program_start;
    return stopwatch;
}

void stopwatch_free(Stopwatch *stopwatch) {
    g_free(stopwatch->later);
    g_free(stopwatch);
}

void stopwatch_lap(Stopwatch *stopwatch) {
    double end = now();
    if (stopwatch->laps == 0)
        stopwatch->first = end - stopwatch->lap_start;
    else
        stopwatch->later[(stopwatch->laps - 1) % stopwatch->room] = end - stopwatch->lap_start;
    stopwatch->laps++;
    stopwatch->lap_start = end;
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void stopwatch_report(Stopwatch *stopwatch) {
    g_autoptr(GString) line = g_string_new("");
    g_string_printf(line, "time: set-up %.1f ms, first step %.2f ms", stopwatch->set_up,
                    stopwatch->first);
    size_t count = (size_t)MIN(stopwatch->laps - 1, stopwatch->room);
    if (count > 0) {
        double *later = stopwatch->later;
        qsort(later, count, sizeof *later, compare_times);
        g_string_append_printf(line, ", later steps %.3f ms (median of %zu)",
                               (later[(count - 1) / 2] + later[count / 2]) / 2, count);
    }
    fprintf(stderr, "%s\n", line->str);
}
