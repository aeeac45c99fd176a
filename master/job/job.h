// What `shoal run` asks for.
#pragma once

#include "master/job/results.h"
#include "master/job/validation.h"

typedef struct {
    Model *model;

    // The model's setup, one for each --init, and last the step's. The inits and the step have the
    // first batch among their feeds.
    LIST(Request) requests;
    Dataset batches; // with no inputs if every step has the same feeds
    Batches **begun; // NULL, or a reader that is at their start, for the runner to take
    bool has_epochs; // otherwise only a job that trains goes round again, until its last step
    int64_t steps;   // in all, or 0 for as many as there are batches
    ResultFiles results;

    const char *checkpoints;  // a folder, or NULL
    int64_t checkpoint_every; // steps, or 0 for by the clock
    Validation validation;
    const char *export; // a folder, or NULL

    void (*tell)(const char *format, ...); // for what the user should know meanwhile
} Job;

static inline bool has_batches(const Job *job) {
    return job->batches.inputs.count > 0;
}

static inline bool has_validation(const Job *job) {
    return job->validation.rows.inputs.count > 0;
}

static inline const Request *job_step(const Job *job) {
    return &job->requests.at[job->requests.count - 1];
}
