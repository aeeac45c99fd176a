// Something that took time on one worker. Traces and logs are both lists of these.
#pragma once

#include "common/base/arena.h"

#include <stdint.h>

typedef enum {
    EVENT_ORDER,      // a whole step, or the loading of a program
    EVENT_TRANSFER,   // a tensor goes to or from the master or a file, or changes its layout
    EVENT_KERNEL,     // generated code
    EVENT_LIBRARY,    // a product, a convolution, a sort...
    EVENT_COPY,       // within a worker
    EVENT_STAGE,      // its kernels and library calls lie within it
    EVENT_CONTROL,    // a loop or a case
    EVENT_COLLECTIVE, // among the workers
    EVENT_AGREEMENT,  // on errors: the wait for the slowest worker
    EVENT_RPC,
    EVENT_KIND_COUNT,
} EventKind;

enum {
    EVERY_RANK = -1,
    NO_RANK = -2, // a client or a file
};

// Times are nanoseconds, and `start` counts from the Unix epoch. No text is NULL.
typedef struct {
    EventKind kind;
    int rank; // that recorded it
    int from; // if it moves bytes
    int to;
    int64_t step; // counts the cluster's steps from 1; 0 if it belongs to none
    int64_t start;
    int64_t duration;
    int64_t busy; // inside a stage: summed over blocks and threads, of which `duration` is a share
    int64_t bytes;
    const char *name; // the user's node, or an RPC's method
    const char *op;
    const char *detail;
} Event;

typedef struct {
    LIST(Event) events;
    int64_t dropped; // older ones, for want of room
} Events;

const char *event_kind_name(EventKind kind);

// The time, as `start` takes it.
int64_t event_clock(void);
