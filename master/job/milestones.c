// When a job validates and writes checkpoints, and how it goes on from one.
#include "master/job/runner_state.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    CHECKPOINT_SECONDS = 300
};

static bool validate(Runner *runner, Error *error) {
    const Validation *validation = &runner->job->validation;
    Milestone *at = &runner->at;
    double score = 0;
    if (!has_validation(runner->job))
        return true;
    if (!validation_score(validation, runner->session, &score, error))
        return false;
    bool is_best = validation_prefers(validation, score, at->best_step ? at->best_score : NAN);
    if (is_best) {
        at->best_step = at->step;
        at->best_score = score;
        at->best_validation = runner->validation;
    }
    runner->job->tell("step %" PRId64 ": validation gives %.6g%s", at->step, score,
                      is_best ? ", the best so far" : "");
    return true;
}

static bool write_checkpoint(Runner *runner, Error *error) {
    runner->saved_step = runner->at.step;
    bool ok = checkpoints_write(runner->checkpoints, &runner->at, error);
    runner->saved_time = g_get_monotonic_time();
    return ok;
}

bool runner_checkpoint(Runner *runner, Error *error) {
    return runner->saved_step == runner->at.step ||
           (results_sync(runner->results, runner->at.marks, error) &&
            write_checkpoint(runner, error));
}

// Only these are validated, so that the best does not depend on the clock or on interruptions.
static bool is_scheduled(const Runner *runner) {
    const Job *job = runner->job;
    if (job->checkpoint_every > 0)
        return runner->at.step % job->checkpoint_every == 0;
    return has_validation(job) && has_batches(job) && runner->at.next.row == 0;
}

static void tell_of_checkpoint(const Runner *runner) {
    runner->job->tell("%s has a checkpoint of step %" PRId64, runner->job->checkpoints,
                      runner->at.step);
}

bool runner_salvage(Runner *runner) {
    Error error;
    if (runner->checkpoints && runner->at.step > 0 && runner_checkpoint(runner, &error))
        tell_of_checkpoint(runner);
    return false;
}

bool runner_checkpoint_if_due(Runner *runner, Error *error) {
    if (is_scheduled(runner))
        return validate(runner, error) ? runner_checkpoint(runner, error) : runner_salvage(runner);
    int64_t seconds = (g_get_monotonic_time() - runner->saved_time) / G_USEC_PER_SEC;
    bool is_due = runner->job->checkpoint_every == 0 && seconds >= CHECKPOINT_SECONDS;
    return !is_due || runner_checkpoint(runner, error);
}

static void forget_rows(Runner *runner) {
    memset(runner->at.marks, 0, sizeof(ResultMark) * (size_t)runner->job->results.count);
}

static bool salvage_end(Runner *runner) {
    Error ignored;
    if (write_checkpoint(runner, &ignored))
        tell_of_checkpoint(runner);
    return false;
}

bool runner_checkpoint_end(Runner *runner, Error *error) {
    forget_rows(runner);
    if (validate(runner, error))
        return write_checkpoint(runner, error);
    return salvage_end(runner);
}

bool runner_fail_to_deliver(Runner *runner) {
    if (!runner->checkpoints || !runner->at.trains)
        return false;
    forget_rows(runner);
    runner->at.owes_results = true;
    return salvage_end(runner);
}

static bool has_rows_on_disk(const Runner *runner) {
    for (int i = 0; i < runner->job->results.count; i++)
        if (runner->at.marks[i].length > 0)
            return true;
    return false;
}

static bool outputs_exist(const Job *job) {
    for (int i = 0; i < job->results.count; i++)
        if (!job->results.at[i].path || !g_file_test(job->results.at[i].path, G_FILE_TEST_EXISTS))
            return false;
    return true;
}

// A job that does not train can always make its results again, and does if they would lack rows.
static bool must_start_again(const Runner *runner, bool continues_rows) {
    if (runner->at.trains)
        return false;
    if (runner_is_done(runner))
        return continues_rows || !outputs_exist(runner->job);
    return has_batches(runner->job) && !continues_rows;
}

static bool start_again(Runner *runner, Error *error) {
    runner->job->tell("starting again from the first step");
    forget_rows(runner);
    runner->at = (Milestone){.marks = runner->at.marks};
    runner->saved_step = 0;
    return results_resume(runner->results, runner->at.marks, error) && runner_seek(runner, error);
}

// Scores compare only if the same validation gave them.
static bool score_best_again(Runner *runner, Error *error) {
    const Job *job = runner->job;
    Milestone *at = &runner->at;
    if (!has_validation(job) || at->best_step == 0 || at->best_validation == runner->validation)
        return true;
    at->best_validation = runner->validation;
    if (!checkpoints_restore(runner->checkpoints, at->best_step, error)) {
        job->tell("note: the best checkpoint is lost: %s", error->message);
        at->best_step = 0;
    } else if (validation_score(&job->validation, runner->session, &at->best_score, error)) {
        job->tell("step %" PRId64 " was the best by another validation, and this one gives %.6g",
                  at->best_step, at->best_score);
    } else {
        return false;
    }
    return checkpoints_restore(runner->checkpoints, at->step, error);
}

// The checkpoint may have been written because its validation failed or was interrupted.
static bool validate_again(Runner *runner, Error *error) {
    const Milestone *at = &runner->at;
    if (at->best_step == at->step || !(runner_is_done(runner) || is_scheduled(runner)))
        return true;
    return validate(runner, error) &&
           (at->best_step != at->step || checkpoints_publish(runner->checkpoints, at, error));
}

bool runner_resume(Runner *runner, Error *error) {
    const Job *job = runner->job;
    Milestone *at = &runner->at;
    runner->checkpoints = checkpoints_open(runner->arena, job, runner->keeper, error);
    if (!runner->checkpoints || !checkpoints_resume(runner->checkpoints, at, error))
        return false;
    runner->saved_step = at->step;
    runner->validation = validation_signature(&job->validation);
    bool continues_rows = has_rows_on_disk(runner);
    if (continues_rows && !results_resume(runner->results, at->marks, error)) {
        job->tell("note: %s", error->message);
        continues_rows = false;
    }
    if (!runner_seek(runner, error))
        return false;
    if (at->step == 0)
        return true;
    if (must_start_again(runner, continues_rows))
        return start_again(runner, error);
    job->tell("%s step %" PRId64,
              runner->next ? "resuming after" : "the job has finished already, at", at->step);
    return score_best_again(runner, error) && validate_again(runner, error);
}
