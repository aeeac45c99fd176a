#include "cli/run/delivery.h"

#include "cli/commands.h"
#include "master/report/tensor_text.h"

#include <stdio.h>

Outputs *delivery_create(const Job *job, const char *trace, Error *error) {
    g_autofree NamedArgument *files = g_new(NamedArgument, (size_t)job->results.count + 1);
    for (int i = 0; i < job->results.count; i++) {
        const ResultFile *file = &job->results.at[i];
        files[i] = (NamedArgument){job_step(job)->fetches.at[file->fetches.at[0]], file->path};
    }
    files[job->results.count] = (NamedArgument){"--trace", trace};
    return outputs_create(&(NamedArguments){files, job->results.count + 1}, error);
}

bool delivery_begin(Job *job, Outputs *outputs, Arena *arena, Error *error) {
    for (int i = 0; job->batches.inputs.count > 0 && i < job->results.count; i++) {
        ResultFile *file = &job->results.at[i];
        if (!file->path)
            continue;
        file->working = job->checkpoints
                            ? arena_printf(arena, "%s.partial", outputs_path(outputs, i))
                            : outputs_draft(outputs, i, error);
        if (!file->working)
            return false;
    }
    return true;
}

static bool describe_fetch(const Call *call, int fetch, const char *name, GString *text,
                           Error *error) {
    g_autoptr(Arena) arena = arena_create();
    bool is_text = call_fetches_strings(call, fetch);
    const Strings *strings = is_text ? call_fetch_strings(call, fetch, arena, error) : NULL;
    const Tensor *tensor = is_text ? NULL : call_fetch(call, fetch, arena, error);
    if (!tensor && !strings)
        return FAIL_IN(error, "fetch '%s'", name);
    g_autofree char *values =
        is_text ? strings_to_text(name, strings) : tensor_to_text(name, tensor);
    g_string_append(text, values);
    return true;
}

// Where standard output has rows of CSV, nothing else joins them.
static bool print_fetches(const Job *job, const Runner *runner, const ResultFile *file,
                          Error *error) {
    g_autoptr(GString) text = g_string_new("");
    bool has_rows = false;
    for (int i = 0; i < file->fetches.count; i++) {
        int fetch = file->fetches.at[i];
        if (runner_has_streamed(runner, fetch))
            has_rows = true;
        else if (!describe_fetch(runner_call(runner), fetch, job_step(job)->fetches.at[fetch], text,
                                 error))
            return false;
    }
    if (has_rows)
        return fputs(text->str, stderr) >= 0 || FAIL_ERRNO(error, "cannot write to standard error");
    return print_and_free(g_string_free(g_steal_pointer(&text), false), error);
}

bool fail_to_write(const char *draft, const char *path, Error *error) {
    g_autoptr(GString) message = g_string_new(error->message);
    g_string_replace(message, draft, path, 0);
    return FAIL(error, error->code, "%s", message->str);
}

static bool has_streamed(const Runner *runner, const ResultFile *file) {
    return runner_has_streamed(runner, file->fetches.at[0]);
}

static bool complete_file(const Job *job, const Runner *runner, int position, Outputs *outputs,
                          Error *error) {
    const ResultFile *file = &job->results.at[position];
    const Call *call = runner_call(runner);
    const char *draft = file->working && !job->checkpoints
                            ? file->working
                            : outputs_draft(outputs, position, error);
    if (!draft)
        return false;
    if (has_streamed(runner, file))
        return rename(file->working, draft) == 0 ||
               FAIL_ERRNO(error, "cannot write %s", file->path);
    if (is_csv_path(file->path))
        return write_table(call, job_step(job), file, draft, error);
    return call_save(call, file->fetches.at[0], draft, error) ||
           fail_to_write(draft, file->path, error);
}

static bool complete_files(const Job *job, const Runner *runner, bool streamed, Outputs *outputs,
                           Error *error) {
    for (int i = 0; i < job->results.count; i++) {
        const ResultFile *file = &job->results.at[i];
        if (file->path && has_streamed(runner, file) == streamed &&
            !complete_file(job, runner, i, outputs, error))
            return false;
    }
    return true;
}

// The last batch's value is easily taken for that of all the rows.
static void note_what_lacks_rows(const Job *job, const Runner *runner) {
    bool has_table = false, keeps = false;
    bool is_partial = !runner_trains(runner) && runner_progress(runner).step > 1;
    for (const ResultFile *file = job->results.at; file < job->results.at + job->results.count;
         file++) {
        for (int i = 0; i < file->fetches.count; i++) {
            int fetch = file->fetches.at[i];
            if (runner_has_streamed(runner, fetch))
                has_table |= !file->path || is_csv_path(file->path);
            else if (is_partial)
                tell("note: '%s' is of the last batch alone, since it has no row for each row fed",
                     job_step(job)->fetches.at[fetch]);
        }
    }
    for (int i = 0; i < job->batches.inputs.count; i++)
        keeps |= !job->batches.inputs.at[i].name;
    if (keeps && !has_table)
        tell("note: --keep has no effect, since no CSV file gets a result for each row");
}

bool delivery_complete(const Job *job, const Runner *runner, Outputs *outputs, Error *error) {
    if (has_batches(job))
        note_what_lacks_rows(job, runner);
    for (int i = 0; i < job->results.count; i++)
        if (!job->results.at[i].path && !print_fetches(job, runner, &job->results.at[i], error))
            return false;
    return complete_files(job, runner, false, outputs, error);
}

bool delivery_publish(const Job *job, const Runner *runner, Outputs *outputs, Error *error) {
    return complete_files(job, runner, true, outputs, error) && outputs_publish(outputs, error);
}
