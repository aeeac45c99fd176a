// Partial runs: one step, whose feeds and fetches come in several calls.
//
// A program cannot stop half way. So each call runs what its fetches need, on all the feeds so far,
// and keeps no change. The call that takes the last fetch runs the whole step, and each update and
// random draw so happens once.
#pragma once

#include "master/services/graph/step.h"

// Gives the new run's handle, which lasts as long as the message. NULL on failure.
const char *partial_run_set_up(GraphClient *client, RpcMessage *setup_request, Error *error);

// For a step that has a partial run's handle. Answers it, or else fails.
bool partial_run_continue(const Step *step, Error *error);

void partial_runs_clear(GQueue *runs);
