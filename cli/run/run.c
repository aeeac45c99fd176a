#include "cli/commands.h"
#include "cli/job.h"
#include "cli/run/delivery.h"
#include "cli/run/progress.h"
#include "cli/stopwatch.h"
#include "master/report/chrome_trace.h"
#include "master/session/rehearsal.h"

#include <inttypes.h>
#include <signal.h>

// Such a feed is read whole, which is not worth doing twice.
static bool feeds_a_table(const Options *options) {
    for (int i = 0; !options->job.batch && i < options->feeds.count; i++)
        if (is_csv_path(options->feeds.at[i].path) || is_glob(options->feeds.at[i].path))
            return true;
    return false;
}

// A mistake in the validation should not wait for the first checkpoint.
static bool rehearse(const Job *job, Workers *workers, Error *error) {
    const Validation *validation = &job->validation;
    g_autoptr(Arena) arena = arena_create();
    LIST(Request) requests = {job->requests.at, job->requests.count, job->requests.count};
    if (validation->rows.inputs.count > 0) {
        const Batch *first = first_batch(&validation->rows, workers, arena, error);
        if (!first)
            return FAIL_IN(error, "validation");
        LIST_PUSH(arena, &requests, batch_request(first, validation->request));
    }
    return rehearse_imports(job->model, requests.at, requests.count, error);
}

bool run_check(const Options *options, Error *error) {
    if (feeds_a_table(options))
        return true;
    // An arena of its own, so that the launcher does not hold the model while the job runs.
    g_autoptr(Arena) arena = arena_create();
    workers_watch_alone(&options->worker, arena);
    Options local = *options;
    local.arena = arena;
    Job job;
    if (!job_read(&job, &local, NULL, &(Names){0}, error))
        return false;
    g_autoptr(Outputs) outputs = delivery_create(&job, options->trace, error);
    return outputs && rehearse(&job, NULL, error);
}

static void ask_stop(int number) {
    if (number == SIGINT)
        signal(SIGINT, SIG_DFL); // a second one ends the process
    workers_ask_stop();
}

void run_catch_signals(const Options *options) {
    if (!options->job.checkpoint)
        return;
    catch_ending_signals(ask_stop);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ask_stop, .sa_flags = SA_RESTART}, NULL);
}

bool run_compare_files(const Options *options, Workers *workers, Error *error) {
    if (workers_shape(workers).workers == 1)
        return true;
    Arena *arena = options->arena;
    LIST(FileSeen) files = {0};
    if (options->model) {
        const char *path = g_file_test(options->model, G_FILE_TEST_IS_DIR)
                               ? arena_printf(arena, "%s/saved_model.pb", options->model)
                               : options->model;
        LIST_PUSH(arena, &files, ((FileSeen){"the model", path, file_signature(path, 0)}));
    }
    for (const NamedArgument *feed = options->feeds.at;
         feed < options->feeds.at + options->feeds.count; feed++)
        LIST_PUSH(arena, &files,
                  ((FileSeen){arena_printf(arena, "the feed '%s'", feed->name), feed->path,
                              file_signature(feed->path, 0)}));
    return workers_compare_files(workers, files.at, files.count, error);
}

static bool stop(const Job *job, Runner *runner, Error *error) {
    return runner_checkpoint(runner, error) &&
           FAIL(error, ERROR_CANCELLED,
                "stopped by a signal after step %" PRId64 "; the same command resumes from %s",
                runner_progress(runner).step, job->checkpoints);
}

static bool run_steps(const Job *job, Runner *runner, bool timed, Error *error) {
    g_autoptr(Stopwatch) stopwatch =
        timed ? stopwatch_create(job->steps ? job->steps : INT64_MAX) : NULL;
    ProgressDisplay display = progress_begin(job, runner);
    while (!runner_is_done(runner)) {
        if (workers_stop_is_asked())
            return stop(job, runner, error);
        if (!runner_step(runner, error))
            return false;
        if (stopwatch)
            stopwatch_lap(stopwatch);
        progress_update(&display);
    }
    progress_wipe();
    if (stopwatch && runner_call(runner))
        stopwatch_report(stopwatch);
    return true;
}

static bool save_trace(const Job *job, const char *path, Workers *workers, Outputs *outputs,
                       Error *error) {
    g_autoptr(Arena) arena = arena_create();
    Events trace = workers_end_trace(workers, arena);
    if (trace.dropped > 0)
        tell("note: the trace is full, and lacks its first %" G_GINT64_FORMAT " events",
             trace.dropped);
    const char *draft = outputs_draft(outputs, job->results.count, error);
    return draft && (chrome_trace_write(&trace, workers_shape(workers).workers, draft, error) ||
                     fail_to_write(draft, path, error));
}

// If an initialiser does not fit, it is what the step needs that tells how many workers to use.
static bool fail_to_start(const Job *job, const Target *target, Error *error) {
    Error ignored;
    if (error->code == ERROR_EXHAUSTED && job->requests.count > 1)
        program_free(rehearse_compilation(job->model, job->requests.at, job->requests.count, target,
                                          &(CompileObserver){.excess = error}, &ignored));
    return false;
}

static bool perform(const Options *options, Workers *workers, Error *error) {
    // It may measure the cluster, which the job's reader would disturb.
    Target target = job_target(options, workers_shape(workers), workers);
    Job job;
    Names notes = {0};
    if (!job_read(&job, options, workers, &notes, error) ||
        (options->job.validate.count > 0 && !rehearse(&job, workers, error)))
        return false;
    g_autoptr(Outputs) outputs = delivery_create(&job, options->trace, error);
    if (!outputs || !delivery_begin(&job, outputs, options->arena, error))
        return false;
    g_autoptr(Session) session = session_create(workers, job.model, &target);
    session_seed(session, (uint64_t)options->job.seed);
    if (options->trace)
        workers_begin_trace(workers);
    g_autoptr(Runner) runner = runner_start(&job, session, error);
    if (!runner)
        return fail_to_start(&job, &target, error);
    for (int i = 0; i < notes.count; i++)
        tell("note: %s", notes.at[i]);
    if (!run_steps(&job, runner, options->time, error))
        return false;
    bool delivered =
        !runner_call(runner) ||
        (delivery_complete(&job, runner, outputs, error) &&
         (!options->trace || save_trace(&job, options->trace, workers, outputs, error)) &&
         delivery_publish(&job, runner, outputs, error));
    return delivered ? runner_finish(runner, error) : runner_fail_to_deliver(runner);
}

// In an arena of its own, so that the job's reader is stopped while the process is still watched.
bool run_perform(const Options *options, Workers *workers, Error *error) {
    g_autoptr(Arena) arena = arena_create();
    Options local = *options;
    local.arena = arena;
    return perform(&local, workers, error);
}
