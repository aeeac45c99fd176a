// Adaptive batching: steps that wait at the same time, and compute the same function of each row,
// run as one. No step waits for company: one that finds the server idle runs at once.
//
// A batch is in flight from when it joins the main thread's queue until it has run, and it grows
// until it starts. The limit on batches in flight is so their share of that queue. It moves
// towards the lowest latency, never below the operator's bound.
#pragma once

#include "master/report/status.h"
#include "master/services/graph/step.h"

typedef struct Batcher Batcher;

Batcher *batcher_create(Server *server);

BatchingStatus batcher_status(const Batcher *batcher); // from any thread

// Returns false if the step is to run now, alone. Otherwise it retains what the step borrows, and
// will answer it.
bool batcher_take(Batcher *batcher, const Step *step);
