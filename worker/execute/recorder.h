// What one worker notes down: a trace of all that it does, and a log of what it sends.
#pragma once

#include "common/events/journal.h"

#include <stdatomic.h>

typedef struct {
    int rank;
    int64_t step;        // the latest to have begun
    bool tracing;        // changes only between orders
    atomic_bool logging; // changes at any time
    Journal *trace;
    Journal *log;
} Recorder;

Recorder *recorder_create(int rank);
void recorder_free(Recorder *recorder);

static inline bool is_logging(const Recorder *recorder) {
    return atomic_load_explicit(&recorder->logging, memory_order_relaxed);
}

// The event, as one of this worker's current step that lasted from `start` until now.
Event recorder_stamp(const Recorder *recorder, Event event, int64_t start);
