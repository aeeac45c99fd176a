// What runner.c, which runs the steps, shares with milestones.c, which saves and resumes them.
#pragma once

#include "master/job/runner.h"
#include "master/job/saving/checkpoints.h"

// A request, on one batch or on the job's fixed feeds, that is ready to run.
typedef struct {
    Batch *batch;
    Request request;
    Call *call;
} Step;

struct Runner {
    Arena *arena;
    const Job *job;
    Session *session;
    Keeper *keeper;           // NULL if nothing is saved
    Checkpoints *checkpoints; // or NULL
    Results *results;
    Batches *batches;

    Milestone at;
    Step *latest; // that has run
    Step *next;   // NULL when the job is done; the same as the latest if there are no batches
    int64_t saved_step;
    int64_t saved_time;
    uint64_t validation; // its signature
};

// Before any step has run: reads the batches from the runner's place, and finds the next step.
bool runner_seek(Runner *runner, Error *error);

// Opens the job's checkpoints, restores the newest if there is one, and finds the next step.
bool runner_resume(Runner *runner, Error *error);

// After a step that is not the last, and after the results of the last are delivered.
bool runner_checkpoint_if_due(Runner *runner, Error *error);
bool runner_checkpoint_end(Runner *runner, Error *error);

// After a failure that has left the variables as the latest step made them: tries to write a
// checkpoint. Returns false.
bool runner_salvage(Runner *runner);
