#include "cli/job.h"

#include "cli/commands.h"
#include "cli/feeds.h"
#include "master/job/saving/export.h"
#include "master/session/gauge.h"

#include <string.h>

static void add_fetch(Job *job, Arena *arena, Request *request, NamedArgument fetch) {
    int file = 0;
    for (; file < job->results.count; file++)
        if (g_strcmp0(job->results.at[file].path, fetch.path) == 0 &&
            (!fetch.path || is_csv_path(fetch.path)))
            break;
    if (file == job->results.count)
        LIST_PUSH(arena, &job->results, ((ResultFile){fetch.path}));
    LIST_PUSH(arena, &job->results.at[file].fetches, request->fetches.count);
    LIST_PUSH(arena, &request->fetches, fetch.name);
}

// The results would replace the table, or be read as more of its rows by the next run. A single
// .npy file may be state that each run replaces.
static bool check_spares_feeds(const char *result, NamedArguments feeds, Error *error) {
    for (const NamedArgument *feed = feeds.at; result && feed < feeds.at + feeds.count; feed++)
        if (feed->path && (is_csv_path(feed->path) || is_glob(feed->path)) &&
            names_file(feed->path, result))
            return FAIL(error, ERROR_INVALID,
                        "cannot write %s, since the feed '%s' reads %s; fetch into another file",
                        result, feed->name, feed->path);
    return true;
}

static bool add_fetches(Job *job, const Options *options, Request *request, Error *error) {
    request->targets = options->targets;
    for (int i = 0; i < options->fetches.count; i++)
        add_fetch(job, options->arena, request, options->fetches.at[i]);
    if (options->fetches.count + options->targets.count > 0)
        return true;
    const Signature *signature = model_signature(job->model, error);
    for (int i = 0; signature && i < signature->outputs.count; i++)
        add_fetch(job, options->arena, request, (NamedArgument){signature->outputs.at[i].name});
    return signature != NULL;
}

// The graph's name for a key of another signature than the step's.
static bool translate(const Signature *signature, TensorInfos tensors, const char **name,
                      Error *error) {
    for (int i = 0; i < tensors.count; i++) {
        if (strcmp(tensors.at[i].name, *name) == 0) {
            *name = tensors.at[i].op;
            return true;
        }
    }
    return FAIL(error, ERROR_NOT_FOUND, "the signature '%s' has no '%s'", signature->name, *name);
}

static bool translate_validation(const Reading *reading, NamedArguments *feeds, const char **score,
                                 Error *error) {
    const Signature *own = model_signature(reading->model, error);
    if (!model_choose_signature(reading->model, reading->options->job.validate_signature, error))
        return false;
    const Signature *other = model_signature(reading->model, error);
    feeds->at = arena_copy(reading->arena, feeds->at, sizeof *feeds->at * (size_t)feeds->count);
    for (int i = 0; i < feeds->count; i++)
        if (!translate(other, other->inputs, &feeds->at[i].name, error))
            return false;
    return translate(other, other->outputs, score, error) &&
           (!own || model_choose_signature(reading->model, own->name, error));
}

static bool read_validation(const Reading *reading, Job *job, Error *error) {
    const JobOptions *options = &reading->options->job;
    NamedArguments feeds = options->validate;
    const char *score = options->maximise ? options->maximise : options->minimise;
    Validation *validation = &job->validation;
    *validation =
        (Validation){empty_dataset(reading->options, options->batch ? options->batch : ALL_ROWS),
                     {.keeps_nothing = true},
                     options->maximise != NULL};
    if (options->validate_signature && !translate_validation(reading, &feeds, &score, error))
        return false;
    LIST_PUSH(reading->arena, &validation->request.fetches, score);
    if (!read_feeds(reading, feeds, &validation->rows, &validation->request, error))
        return false;
    // It shares the step's other feeds, such as a rate of learning, but never its rows.
    const Request *step = job_step(job);
    for (int i = 0; !options->validate_signature && i < step->feeds.count; i++) {
        bool is_other = !dataset_feeds(&job->batches, step->feeds.at[i].name);
        for (int j = 0; j < feeds.count; j++)
            is_other &= strcmp(feeds.at[j].name, step->feeds.at[i].name) != 0;
        if (is_other)
            LIST_PUSH(reading->arena, &validation->request.feeds, step->feeds.at[i]);
    }
    return true;
}

bool job_read(Job *job, const Options *options, Workers *workers, Names *notes, Error *error) {
    Arena *arena = options->arena;
    Model *model = model_read(options->model, error);
    if (!model)
        return false;
    arena_adopt(arena, model, (GDestroyNotify)model_free);
    *job = (Job){model,
                 .steps = options->steps || options->job.batch ? options->steps : 1,
                 .checkpoints = options->job.checkpoint,
                 .checkpoint_every = options->job.checkpoint_every,
                 .export = options->job.export,
                 .tell = tell};
    Reading reading = {options, arena, model, workers, notes};
    Request step = {0}, feeds = {0};
    if ((options->signature && !model_choose_signature(model, options->signature, error)) ||
        !add_fetches(job, options, &step, error))
        return FAIL_IN(error, "%s", options->model);
    for (int i = 0; i < job->results.count; i++)
        if (!check_spares_feeds(job->results.at[i].path, options->feeds, error) ||
            !check_spares_feeds(job->results.at[i].path, options->job.validate, error))
            return false;
    if (!read_step_feeds(&reading, job, &feeds, error))
        return false;
    ImportRequests setup = model_setup(model);
    for (int i = 0; i < setup.count; i++)
        LIST_PUSH(arena, &job->requests, request_for_setup(&setup.at[i], arena));
    for (int i = 0; i < options->inits.count; i++)
        LIST_PUSH(arena, &job->requests,
                  ((Request){feeds.feeds, .targets = {&options->inits.at[i], 1}}));
    step.feeds = feeds.feeds;
    LIST_PUSH(arena, &job->requests, step);
    return (!job->export || export_check(model, job->export, job->checkpoints, error)) &&
           (options->job.validate.count == 0 || read_validation(&reading, job, error) ||
            FAIL_IN(error, "validation"));
}

static bool lacks_a_rate(Rates rates) {
    for (RateKind kind = 0; kind < RATE_COUNT; kind++)
        if (rates.at[kind] == 0)
            return true;
    return false;
}

Target job_target(const Options *options, ClusterShape cluster, Workers *workers) {
    Target target = {.workers = cluster.workers,
                     .threads = cluster.threads,
                     .window_bytes = cluster.window_bytes,
                     .split = options->split,
                     .reproducible = options->reproducible,
                     .workers_per_host = cluster.workers_per_host,
                     .memory_limit = cluster.memory_limit,
                     .device = options->worker.device,
                     .multiplies_pairs = cluster.multiplies_pairs};
    Rates assumed = assumed_rates(target.device);
    bool measures = lacks_a_rate(rates_or(options->rates, assumed)) && !cluster.crowded &&
                    g_strcmp0(g_getenv("SHOAL_MEASURE"), "0") != 0;
    Rates measured = rates_to_plan_by(measures ? workers : NULL, &target);
    target.rates = rates_or(options->rates, rates_or(measured, assumed));
    return target;
}
