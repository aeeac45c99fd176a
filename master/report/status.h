// What `shoal status` shows.
#pragma once

#include "worker/worker.h"

// A client's session or eager context.
typedef struct {
    const char *kind;
    const char *client; // its address
    int64_t runs;       // steps, or batches of eager ops
    int64_t compilations;
} SessionStatus;

typedef LIST(SessionStatus) SessionStatuses;

typedef struct {
    int64_t merged_batches; // that ran as one step
    int64_t merged_steps;   // in those
    int limit;              // on batches in flight
} BatchingStatus;

typedef struct {
    int64_t uptime_seconds;
    int waiting_requests;
    int worker_count;
    const WorkerStatus *workers;
    SessionStatuses sessions;
    BatchingStatus batching;
} Status;

// Release with g_free.
char *status_to_text(const Status *status);
char *status_to_json(const Status *status);
