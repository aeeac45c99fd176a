#include "cli/feeds.h"

#include "common/formats/npy_strings.h"
#include "common/tensor/convert.h"

#include <string.h>

// The graph's dtype, unless only the importer can say what is wrong, if anything is.
static DType choose_dtype(const Reading *reading, const NamedArgument *argument, DType given) {
    DType wanted = model_feed_dtype(reading->model, argument->name);
    if (wanted == DTYPE_NONE || (dtype_is(given, KIND_COMPLEX) && !dtype_is(wanted, KIND_COMPLEX)))
        return given;
    if (argument->path && !is_csv_path(argument->path) && conversion_rounds(wanted, given))
        LIST_PUSH(reading->arena, reading->notes,
                  arena_printf(reading->arena, "feed '%s': rounding %s from %s to %s",
                               argument->name, argument->path, dtype_name(given),
                               dtype_name(wanted)));
    return wanted;
}

// A CSV file, or a feed that has no file, passes for float32 of the argument's shape.
static bool read_first_header(const Reading *reading, const NamedArgument *argument,
                              NpyHeader *header, Error *error) {
    *header = (NpyHeader){.type = {DTYPE_F32, argument->shape}};
    Names paths = {0};
    if (argument->path && !is_csv_path(argument->path))
        return list_files(reading->arena, argument->path, &paths, error) &&
               npy_read_header(paths.at[0], header, error);
    header->string_bytes = model_feed_is_strings(reading->model, argument->name);
    return true;
}

// The workers read such a feed themselves.
static bool add_array(const Reading *reading, const NamedArgument *argument,
                      const NpyHeader *header, DType dtype, Request *request, Error *error) {
    Feed feed = {argument->name, {dtype, header->type.shape}, argument->path};
    if (dtype == DTYPE_NONE) {
        feed =
            (Feed){argument->name,
                   .strings = feed.path ? npy_read_strings(reading->arena, feed.path, header, error)
                                        : strings_create(reading->arena, argument->shape, error)};
    }
    LIST_PUSH(reading->arena, &request->feeds, feed);
    return dtype == DTYPE_NONE ? feed.strings != NULL : type_check(feed.type, error);
}

// Each step takes all of a scalar, or of an input whose first size is fixed and is not the batch's.
static bool comes_in_batches(const Input *input, const NpyHeader *header, int64_t batch_rows) {
    Dims declared = input->declared.dims;
    if (!is_csv_path(input->files) && header->type.shape.rank == 0)
        return false;
    return !input->declared.has_rank || batch_rows == ALL_ROWS ||
           (declared.rank > 0 && (declared.at[0] < 0 || declared.at[0] == batch_rows));
}

Dataset empty_dataset(const Options *options, int64_t batch_rows) {
    return (Dataset){.empty = options->job.empty,
                     .batch_rows = batch_rows,
                     .epochs = 1,
                     .timeout_seconds = options->worker.timeout_seconds};
}

// Tables that are read whole need not be as long as each other, but those of one file share a pass.
static bool add_tables(const Reading *reading, Dataset *tables, Request *request, Error *error) {
    while (tables->inputs.count > 0) {
        Dataset same = empty_dataset(reading->options, ALL_ROWS);
        const char *files = tables->inputs.at[0].files;
        int others = 0;
        for (int i = 0; i < tables->inputs.count; i++) {
            Input input = tables->inputs.at[i];
            if (strcmp(input.files, files) == 0)
                LIST_PUSH(reading->arena, &same.inputs, input);
            else
                tables->inputs.at[others++] = input;
        }
        tables->inputs.count = others;
        const Batch *all = first_batch(&same, reading->workers, reading->arena, error);
        if (!all)
            return false;
        *request = batch_request(all, *request);
    }
    return true;
}

bool read_feeds(const Reading *reading, NamedArguments feeds, Dataset *batches, Request *request,
                Error *error) {
    Dataset tables = {0};
    for (const NamedArgument *feed = feeds.at; feed < feeds.at + feeds.count; feed++) {
        NpyHeader header;
        if (!read_first_header(reading, feed, &header, error))
            return FAIL_IN(error, "feed '%s'", feed->name);
        Input input = {feed->name, feed->path, feed->columns,
                       header.string_bytes ? DTYPE_NONE
                                           : choose_dtype(reading, feed, header.type.dtype),
                       model_feed_shape(reading->model, feed->name)};
        if (feed->path && batches && comes_in_batches(&input, &header, batches->batch_rows))
            LIST_PUSH(reading->arena, &batches->inputs, input);
        else if (feed->path && (is_csv_path(feed->path) || is_glob(feed->path)))
            LIST_PUSH(reading->arena, &tables.inputs, input);
        else if (!add_array(reading, feed, &header, input.dtype, request, error))
            return FAIL_IN(error, "feed '%s'", feed->name);
    }
    return add_tables(reading, &tables, request, error) &&
           (!batches || batches->inputs.count > 0 ||
            FAIL(error, ERROR_INVALID,
                 "none of the feeds is for an input that takes batches of %" G_GINT64_FORMAT
                 " rows",
                 batches->batch_rows));
}

static bool add_kept_columns(const Reading *reading, Dataset *batches, Error *error) {
    Names keep = reading->options->job.keep;
    if (keep.count == 0)
        return true;
    const char *columns = keep.at[0];
    for (int i = 1; i < keep.count; i++)
        columns = arena_printf(reading->arena, "%s,%s", columns, keep.at[i]);
    for (int i = 0; i < batches->inputs.count; i++) {
        Input kept = {.files = batches->inputs.at[i].files, columns};
        if (is_csv_path(kept.files)) {
            LIST_PUSH(reading->arena, &batches->inputs, kept);
            return true;
        }
    }
    return FAIL(error, ERROR_INVALID, "--keep needs a feed from a CSV file");
}

static void stop_unless_taken(void *begun) {
    g_clear_pointer((Batches **)begun, batches_stop);
}

// If the job will start with this batch, its reader goes on while the model is compiled.
static const Batch *read_first_batch(const Reading *reading, Job *job, Error *error) {
    if (!reading->workers || job->checkpoints || job->batches.shuffles)
        return first_batch(&job->batches, reading->workers, reading->arena, error);
    job->begun = ARENA_NEW(reading->arena, Batches *);
    *job->begun = batches_start(&job->batches, (Position){0}, reading->workers);
    arena_adopt(reading->arena, job->begun, stop_unless_taken);
    return batches_peek(*job->begun, reading->arena, error);
}

bool read_step_feeds(const Reading *reading, Job *job, Request *request, Error *error) {
    const Options *options = reading->options;
    if (!options->job.batch)
        return read_feeds(reading, options->feeds, NULL, request, error);
    Dataset *batches = &job->batches;
    *batches = empty_dataset(options, options->job.batch);
    batches->shuffles = options->job.shuffle > 0;
    batches->seed = (uint64_t)options->job.shuffle - 1;
    job->has_epochs = options->job.epochs > 0;
    if (job->has_epochs || options->steps > 0)
        batches->epochs = options->job.epochs;
    if (!read_feeds(reading, options->feeds, batches, request, error) ||
        !add_kept_columns(reading, batches, error))
        return false;
    const Batch *first = read_first_batch(reading, job, error);
    if (first)
        *request = batch_request(first, *request);
    return first != NULL;
}
