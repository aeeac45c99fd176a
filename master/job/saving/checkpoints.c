#include "master/job/saving/checkpoints.h"

#include "common/formats/protobuf.h"
#include "master/job/saving/shelf.h"
#include "protos/job.pb-c.h"

typedef Shoal__JobState JobState;

enum {
    FORMAT = 1
};

struct Checkpoints {
    const Job *job;
    const Keeper *keeper;
    const Shelf *shelf;
    uint64_t model;
    uint64_t task;
    uint64_t rows;
    uint64_t answers; // all else that the results of a job that does not train depend on
    uint64_t tables;  // and, of that, what was read into memory
    Arena *arena;
    const char *origin; // the name of TensorFlow's checkpoint, if this run began with one
};

// What a step does to the variables.
static uint64_t task_signature(const Job *job) {
    Error none;
    const Signature *signature = model_signature(job->model, &none);
    uint64_t sum = signature ? text_signature(signature->name, 0) : 0;
    for (int i = 0; i < job_step(job)->targets.count; i++)
        sum += text_signature(job_step(job)->targets.at[i], 1);
    return sum;
}

static uint64_t answers_signature(const Job *job) {
    ModelFiles files = model_files(job->model);
    const Request *step = job_step(job);
    g_autofree char *index = g_strconcat(files.weights ? files.weights : "", ".index", NULL);
    uint64_t signature = file_signature(index, file_signature(files.graph, 0));
    for (int i = 0; i < job->results.count; i++)
        signature =
            text_signature(job->results.at[i].path ? job->results.at[i].path : "", signature);
    for (int i = 0; i < step->fetches.count; i++)
        signature = text_signature(step->fetches.at[i], signature);
    for (int i = 0; i < step->feeds.count; i++)
        signature += step->feeds.at[i].path ? file_signature(step->feeds.at[i].path, 0) : 0;
    return signature;
}

Checkpoints *checkpoints_open(Arena *arena, const Job *job, const Keeper *keeper, Error *error) {
    Checkpoints checkpoints = {job,
                               keeper,
                               shelf_open(arena, job->checkpoints, error),
                               model_outline(job->model) + keeper_outline(keeper),
                               task_signature(job),
                               dataset_signature(&job->batches),
                               answers_signature(job),
                               tables_signature(job_step(job), &job->batches),
                               arena,
                               ""};
    return checkpoints.shelf ? arena_copy(arena, &checkpoints, sizeof checkpoints) : NULL;
}

static uint64_t data_signature(const Checkpoints *checkpoints, bool trains) {
    return checkpoints->rows + (trains ? 0 : checkpoints->answers);
}

static void put_marks(Arena *arena, const ResultMark *marks, int count, JobState *state) {
    state->n_result_lengths = state->n_result_checksums = (size_t)count;
    state->result_lengths = ARENA_ARRAY(arena, int64_t, count);
    state->result_checksums = ARENA_ARRAY(arena, Shoal__RowsChecksum *, count);
    for (int i = 0; i < count; i++) {
        Shoal__RowsChecksum checksum = SHOAL__ROWS_CHECKSUM__INIT;
        checksum.start = marks[i].start;
        checksum.crc = marks[i].crc;
        state->result_lengths[i] = marks[i].length;
        state->result_checksums[i] = arena_copy(arena, &checksum, sizeof checksum);
    }
}

// With no checksum, the mark covers no bytes.
static ResultMark get_mark(const JobState *state, size_t file) {
    int64_t length = MAX(state->result_lengths[file], 0);
    if (file >= state->n_result_checksums)
        return (ResultMark){length, length};
    const Shoal__RowsChecksum *checksum = state->result_checksums[file];
    return (ResultMark){length, CLAMP(checksum->start, 0, length), checksum->crc};
}

bool checkpoints_write(const Checkpoints *checkpoints, const Milestone *milestone, Error *error) {
    g_autoptr(Arena) arena = arena_create();
    Names on_workers = {0}, all = keeper_on_workers(checkpoints->keeper, arena);
    for (int i = 0; i < all.count; i++)
        if (milestone->trains || is_own_variable(all.at[i]))
            LIST_PUSH(arena, &on_workers, all.at[i]);
    JobState state = SHOAL__JOB_STATE__INIT;
    state = (JobState){state.base,
                       .format = FORMAT,
                       .step = milestone->step,
                       .epoch = milestone->next.epoch,
                       .row = milestone->next.row,
                       .model = checkpoints->model,
                       .task = checkpoints->task,
                       .data = data_signature(checkpoints, milestone->trains),
                       .trains = milestone->trains,
                       .n_on_workers = (size_t)on_workers.count,
                       .on_workers = (char **)on_workers.at,
                       .best_step = milestone->best_step,
                       .best_score = milestone->best_score,
                       .best_validation = milestone->best_validation,
                       .tables = checkpoints->tables,
                       .owes_results = milestone->owes_results,
                       .origin = (char *)checkpoints->origin};
    put_marks(arena, milestone->marks, checkpoints->job->results.count, &state);
    uint8_t *packed = arena_allocate(arena, shoal__job_state__get_packed_size(&state));
    Bytes bytes = {(const char *)packed, shoal__job_state__pack(&state, packed)};
    return keeper_save(checkpoints->keeper,
                       shelf_prefix(checkpoints->shelf, milestone->step, arena), bytes,
                       milestone->trains, error) &&
           checkpoints_publish(checkpoints, milestone, error);
}

bool checkpoints_publish(const Checkpoints *checkpoints, const Milestone *milestone, Error *error) {
    return shelf_publish(checkpoints->shelf, milestone->step, milestone->best_step, error);
}

typedef struct {
    const char *prefix;
    const Checkpoint *bundle;
    const JobState *state;
} Opened;

static bool open_whole(const Checkpoints *checkpoints, Arena *arena, Opened *opened, Error *error) {
    opened->bundle = checkpoint_open(arena, opened->prefix, error);
    return opened->bundle && keeper_verify(checkpoints->keeper, opened->bundle, error);
}

static bool open_step(const Checkpoints *checkpoints, int64_t step, Arena *arena, Opened *opened,
                      Error *error) {
    opened->prefix = shelf_prefix(checkpoints->shelf, step, arena);
    CheckpointEntry entry;
    if (!open_whole(checkpoints, arena, opened, error) ||
        !checkpoint_find(opened->bundle, text_bytes(JOB_STATE_KEY), &entry, error))
        return false;
    bool is_text = entry.dtype == TENSORFLOW__DATA_TYPE__DT_STRING && entry.shape.rank == 0;
    const Strings *text = is_text ? piece_read_strings(arena, &entry.pieces.at[0], error) : NULL;
    const JobState *state = opened->state =
        text ? protobuf_unpack(arena, &shoal__job_state__descriptor, text->at[0].data,
                               text->at[0].length, error)
             : NULL;
    if (state && state->format > FORMAT)
        return FAIL(error, ERROR_PRECONDITION, "%s was written by a later version of Shoal",
                    opened->prefix);
    return (state && state->step == step &&
            (uint64_t)(state->epoch | state->row) < MAX_TENSOR_BYTES) ||
           FAIL(error, ERROR_DAMAGED, "%s is damaged: it does not say where the job was",
                opened->prefix);
}

static bool refuse(const Opened *opened, const char *cause, Error *error) {
    g_autofree char *copy = g_strdup(cause);
    return FAIL(error, ERROR_PRECONDITION,
                "cannot resume from %s: %s; to start afresh, give "
                "--checkpoint another folder",
                opened->prefix, copy);
}

static bool check_belongs(const Checkpoints *checkpoints, const Opened *opened, Error *error) {
    const JobState *state = opened->state;
    if (!state || state->model != checkpoints->model) {
        if ((!state || state->trains) && !keeper_match(checkpoints->keeper, opened->bundle, error))
            return FAIL_IN(error, "it is another model's") || refuse(opened, error->message, error);
        return !state || refuse(opened, "it is another model's", error);
    }
    if (state->task != checkpoints->task)
        return refuse(opened, "its job had another signature or other targets", error);
    bool has_tables = !state->tables || state->tables == checkpoints->tables;
    return state->trains || (state->data == data_signature(checkpoints, false) && has_tables) ||
           refuse(opened, "its job had other weights, feeds, fetches or files", error);
}

static bool restore(const Checkpoints *checkpoints, const Opened *opened, Error *error) {
    const JobState *state = opened->state;
    Names on_workers = {0};
    if (state)
        on_workers = (Names){(const char **)state->on_workers, (int)state->n_on_workers};
    return keeper_restore(checkpoints->keeper, opened->bundle, on_workers, error);
}

bool checkpoints_restore(const Checkpoints *checkpoints, int64_t step, Error *error) {
    g_autoptr(Arena) arena = arena_create();
    Opened opened = {0};
    return open_step(checkpoints, step, arena, &opened, error) &&
           keeper_restore(checkpoints->keeper, opened.bundle, (Names){0}, error);
}

// One that TensorFlow wrote gives the variables, and the job begins at its first step.
static bool adopt(Checkpoints *checkpoints, const char *name, Arena *arena, Error *error) {
    if (!*name)
        return true;
    Opened opened = {shelf_path(checkpoints->shelf, name, arena)};
    if (!open_whole(checkpoints, arena, &opened, error) ||
        !check_belongs(checkpoints, &opened, error) || !restore(checkpoints, &opened, error))
        return false;
    checkpoints->origin = arena_printf(checkpoints->arena, "%s", name);
    checkpoints->job->tell("starting with the variables of %s", opened.prefix);
    return true;
}

static void read_milestone(const Checkpoints *checkpoints, const JobState *state, Steps steps,
                           Milestone *milestone) {
    const Job *job = checkpoints->job;
    *milestone =
        (Milestone){state->step,
                    {state->epoch, state->row},
                    state->trains,
                    milestone->marks,
                    .best_step = steps_include(steps, state->best_step) ? state->best_step : 0,
                    .best_score = state->best_score,
                    .best_validation = state->best_validation};
    if (state->row > 0 && state->data != data_signature(checkpoints, state->trains)) {
        job->tell(
            "note: the files, the columns or --shuffle have changed, so epoch %" G_GINT64_FORMAT
            " starts again",
            state->epoch + 1);
        milestone->next.row = 0;
    } else if (state->n_result_lengths == (size_t)job->results.count) {
        for (size_t i = 0; i < state->n_result_lengths; i++)
            milestone->marks[i] = get_mark(state, i);
    }
}

// Whether the job, if it resumed there, would end with no step and so with no results.
static bool would_lack_results(const Job *job, const JobState *state) {
    return state->owes_results && job->results.count > 0 &&
           ((job->steps > 0 && state->step >= job->steps) ||
            (job->batches.epochs > 0 && state->epoch >= job->batches.epochs));
}

static bool is_damage(const Error *error) {
    return error->code == ERROR_DAMAGED || error->code == ERROR_NOT_FOUND ||
           error->code == ERROR_INVALID;
}

bool checkpoints_resume(Checkpoints *checkpoints, Milestone *milestone, Error *error) {
    const Job *job = checkpoints->job;
    g_autoptr(Arena) arena = arena_create();
    Steps steps = shelf_steps(checkpoints->shelf, arena);
    const char *origin = steps.count == 0 ? shelf_named(checkpoints->shelf, arena, error) : NULL;
    for (int i = 0; i < steps.count; i++) {
        Opened opened = {0};
        origin = NULL;
        if (!open_step(checkpoints, steps.at[i], arena, &opened, error)) {
            if (!is_damage(error))
                return false;
            job->tell("passing over %s: %s", opened.prefix, error->message);
        } else if (!check_belongs(checkpoints, &opened, error)) {
            return false;
        } else if (would_lack_results(job, opened.state)) {
            job->tell("passing over %s, to make the results that were not written", opened.prefix);
            origin = opened.state->origin;
        } else {
            read_milestone(checkpoints, opened.state, steps, milestone);
            return restore(checkpoints, &opened, error);
        }
    }
    if (origin)
        return adopt(checkpoints, origin, arena, error);
    return steps.count > 0 && FAIL(error, ERROR_DAMAGED,
                                   "every checkpoint in %s is damaged; to start "
                                   "afresh, give --checkpoint another folder",
                                   job->checkpoints);
}
