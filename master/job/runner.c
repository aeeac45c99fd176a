#include "master/job/runner_state.h"
#include "master/job/saving/export.h"

#include <inttypes.h>

static void step_free(Step *step) {
    g_clear_pointer(&step->call, call_free);
    g_clear_pointer(&step->batch, batch_free);
    g_free(step);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Step, step_free)

void runner_free(Runner *runner) {
    if (runner->next != runner->latest)
        g_clear_pointer(&runner->next, step_free);
    g_clear_pointer(&runner->latest, step_free);
    g_clear_pointer(&runner->batches, batches_stop);
    results_free(runner->results);
    arena_free(runner->arena);
}

static bool prepare(Runner *runner, Step *step, Error *error) {
    if (!step->call)
        step->call = session_prepare(runner->session, &step->request, error);
    if (step->call)
        runner->at.trains |= call_trains(step->call);
    return step->call != NULL;
}

// Leaves `taken` NULL after the last one.
static bool take_batch(Runner *runner, Step **taken, Error *error) {
    const Job *job = runner->job;
    for (;;) {
        g_autoptr(Step) step = g_new0(Step, 1);
        if (!batches_next(runner->batches, &step->batch, error))
            return false;
        const Batch *batch = step->batch;
        runner->at.next =
            batch ? batch->start : (Position){MAX(job->batches.epochs, runner->at.next.epoch)};
        if (!batch || (batch->start.epoch > 0 && !job->has_epochs && !runner->at.trains))
            return true;
        step->request = batch_request(batch, *job_step(job));
        if (batch->is_padded && !prepare(runner, step, error))
            return false;
        if (!batch->is_padded || !runner->at.trains) {
            *taken = g_steal_pointer(&step);
            return true;
        }
        if (batch->start.row == 0)
            return FAIL(error, ERROR_INVALID,
                        "the model trains only on full batches, and there are fewer rows");
        if (batch->start.epoch == 0)
            job->tell(
                "note: the model trains only on full batches, so each epoch leaves out %" PRId64
                " rows",
                batch->rows);
    }
}

// Finds the next step, if there is one.
static bool look_ahead(Runner *runner, Error *error) {
    const Job *job = runner->job;
    runner->next = NULL;
    if (job->steps > 0 && runner->at.step >= job->steps)
        return true;
    if (has_batches(job))
        return take_batch(runner, &runner->next, error);
    runner->next = runner->latest ? runner->latest
                                  : g_memdup2(&(Step){.request = *job_step(job)}, sizeof(Step));
    return true;
}

static bool run_once(Session *session, const Request *request, Error *error) {
    g_autoptr(Call) call = session_prepare(session, request, error);
    return call && call_run(call, error);
}

// An initialiser's constants are a copy of the weights in its program, and another in the model.
static void forget_initialisers(Runner *runner) {
    const Job *job = runner->job;
    const Names lists[] = {job_step(job)->fetches, job_step(job)->targets,
                           job->validation.request.fetches};
    Names needed = {0};
    for (size_t list = 0; list < G_N_ELEMENTS(lists); list++)
        for (int i = 0; i < lists[list].count; i++)
            LIST_PUSH(runner->arena, &needed, lists[list].at[i]);
    session_forget_programs(runner->session);
    model_shed_constants(job->model, needed);
    workers_trim(session_workers(runner->session));
}

static bool set_up(Runner *runner, Error *error) {
    const Job *job = runner->job;
    int restores = model_files(job->model).weights != NULL;
    if (restores && !run_once(runner->session, &job->requests.at[0], error))
        return false;
    if ((job->checkpoints || job->export) &&
        !(runner->keeper = keeper_create(runner->arena, runner->session, job->model, error)))
        return false;
    for (int i = restores; i < job->requests.count - 1; i++)
        if (!run_once(runner->session, &job->requests.at[i], error))
            return false;
    if (job->requests.count - 1 > restores)
        forget_initialisers(runner);
    return true;
}

static void start_batches(Runner *runner) {
    const Job *job = runner->job;
    g_clear_pointer(&runner->batches, batches_stop);
    if (job->begun && *job->begun)
        runner->batches = g_steal_pointer(job->begun);
    else if (has_batches(job))
        runner->batches =
            batches_start(&job->batches, runner->at.next, session_workers(runner->session));
}

bool runner_seek(Runner *runner, Error *error) {
    g_clear_pointer(&runner->next, step_free);
    start_batches(runner);
    return look_ahead(runner, error);
}

Runner *runner_start(const Job *job, Session *session, Error *error) {
    Arena *arena = arena_create();
    g_autoptr(Runner) runner = ARENA_NEW(arena, Runner);
    *runner = (Runner){arena, job, session,
                       .results = results_create(session, job_step(job), job->results),
                       .at.marks = ARENA_ARRAY(arena, ResultMark, job->results.count)};
    if (!job->checkpoints)
        start_batches(runner);
    if (!set_up(runner, error) || !(job->checkpoints ? runner_resume : look_ahead)(runner, error) ||
        (runner->next && !prepare(runner, runner->next, error)))
        return NULL;
    if (job->steps != 1) // compiling has left much in the heap
        workers_trim(session_workers(session));
    runner->saved_time = g_get_monotonic_time();
    return g_steal_pointer(&runner);
}

bool runner_is_done(const Runner *runner) {
    return !runner->next;
}

static bool check_can_resume(const Runner *runner, Error *error) {
    const Job *job = runner->job;
    for (int i = 0; job->checkpoints && i < job->results.count; i++) {
        const ResultFile *file = &job->results.at[i];
        for (int j = 0; !file->path && j < file->fetches.count; j++)
            if (results_have_rows(runner->results, file->fetches.at[j]))
                return FAIL(error, ERROR_INVALID,
                            "printed rows cannot be resumed; fetch '%s' into a file",
                            job_step(job)->fetches.at[file->fetches.at[j]]);
    }
    return !job->export || keeper_can_export(runner->keeper, error);
}

static bool run_next(Runner *runner, Error *error) {
    Step *step = runner->next;
    if (runner->latest != step)
        g_clear_pointer(&runner->latest, step_free);
    runner->latest = step;
    if (prepare(runner, step, error) && call_run(step->call, error))
        return true;
    const Batch *batch = step->batch;
    if (batch)
        error_add_context(error, "%srows %" PRId64 " to %" PRId64,
                          runner->job->batches.shuffles ? "shuffled " : "", batch->start.row + 1,
                          batch->start.row + batch->rows);
    if (batch || runner->job->steps > 1)
        error_add_context(error, "step %" PRId64, runner->at.step + 1);
    return false;
}

bool runner_step(Runner *runner, Error *error) {
    const Step *step = runner->next;
    const Batch *batch = step->batch;
    bool is_first = !runner->latest;
    if (!run_next(runner, error))
        return (!step->call || !call_has_stepped(step->call)) && runner_salvage(runner);
    if ((batch && !results_append(runner->results, step->call, batch, !runner->at.trains, error)) ||
        (is_first && !check_can_resume(runner, error)))
        return false;
    runner->at.step++;
    runner->at.next.row += batch ? batch->rows : 0;
    if (!look_ahead(runner, error))
        return runner_salvage(runner);
    if (!runner->next)
        return results_sync(runner->results, NULL, error) || runner_fail_to_deliver(runner);
    return !runner->checkpoints || runner_checkpoint_if_due(runner, error);
}

Progress runner_progress(const Runner *runner) {
    const Job *job = runner->job;
    const Batch *batch = runner->latest ? runner->latest->batch : NULL;
    Progress progress = {runner->at.step, batch ? batch->start.epoch : 0};
    if (job->steps > 0)
        progress.fraction = (double)runner->at.step / (double)job->steps;
    if (batch && job->batches.epochs > 0)
        progress.fraction = MAX(progress.fraction, ((double)batch->start.epoch + batch->fraction) /
                                                       (double)job->batches.epochs);
    return progress;
}

const Call *runner_call(const Runner *runner) {
    return runner->latest ? runner->latest->call : NULL;
}

bool runner_trains(const Runner *runner) {
    return runner->at.trains;
}

bool runner_has_streamed(const Runner *runner, int fetch) {
    return results_have_rows(runner->results, fetch);
}

bool runner_finish(Runner *runner, Error *error) {
    const Job *job = runner->job;
    const Milestone *at = &runner->at;
    if (runner->checkpoints && runner->latest && !runner_checkpoint_end(runner, error))
        return false;
    if (!job->export)
        return true;
    if (!at->trains)
        job->tell("note: no step has changed a variable, so the export has had no training here; "
                  "is --signature or --target missing?");
    g_clear_pointer(&runner->latest, step_free);
    if (at->best_step > 0 && has_validation(job)) {
        job->tell("exporting the variables of step %" PRId64 ", the best", at->best_step);
        if (at->best_step != at->step &&
            !checkpoints_restore(runner->checkpoints, at->best_step, error))
            return false;
    }
    return export_model(runner->keeper, job->model, job->export, error);
}
