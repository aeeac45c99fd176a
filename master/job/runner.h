// Running a job, a step at a time: its batches, its rows of results and its checkpoints.
#pragma once

#include "master/job/job.h"

typedef struct Runner Runner;

// Runs the setup and the inits, resumes from a checkpoint if there is one, and prepares the next
// step. Borrows both. NULL on failure.
Runner *runner_start(const Job *job, Session *session, Error *error);
void runner_free(Runner *runner);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Runner, runner_free)

bool runner_is_done(const Runner *runner);

// Also writes a checkpoint if one is due, but not after the last step.
bool runner_step(Runner *runner, Error *error);

// Writes one now, unless the latest is of this step.
bool runner_checkpoint(Runner *runner, Error *error);

typedef struct {
    int64_t step; // how many have run, in all
    int64_t epoch;
    double fraction; // of the job
} Progress;

Progress runner_progress(const Runner *runner);

// The latest step's call, or NULL if no step has run since the start.
const Call *runner_call(const Runner *runner);

// Whether a step changes variables.
bool runner_trains(const Runner *runner);

// Whether the fetch has gone, row by row, to its file's working path or to standard output. Those
// are whole once the job is done.
bool runner_has_streamed(const Runner *runner, int fetch);

// After the last step, if its results cannot be written: saves what the job has trained, in a
// checkpoint that a job which wants those results passes over. Returns false.
bool runner_fail_to_deliver(Runner *runner);

// After the results are delivered: writes the last checkpoint, which marks the job as done, and
// exports the model.
bool runner_finish(Runner *runner, Error *error);
