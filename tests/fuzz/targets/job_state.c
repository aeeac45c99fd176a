// A folder of checkpoints. The input is the text of its file "checkpoint", and then the end of the
// state in a checkpoint of step 1, where its fields replace those that fit the job.
#include "master/job/saving/checkpoints.h"
#include "protos/job.pb-c.h"
#include "tests/fuzz/cluster.h"

#include <string.h>
#include <unistd.h>

static void tell_nobody(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_free(g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

static Bytes state_with(Arena *arena, uint64_t model, Bytes more) {
    Shoal__JobState state = SHOAL__JOB_STATE__INIT;
    state = (Shoal__JobState){state.base, .format = 1, .step = 1, .model = model, .trains = true};
    size_t length = shoal__job_state__get_packed_size(&state);
    uint8_t *packed = arena_allocate(arena, length + more.length);
    memcpy(packed + shoal__job_state__pack(&state, packed), more.data, more.length);
    return (Bytes){(const char *)packed, length + more.length};
}

void fuzz(Bytes input, Arena *arena, Error *error) {
    Bytes graph = text_bytes("node {name: 'y' op: 'NoOp'}");
    g_autoptr(Model) model = model_read(fuzz_file(arena, "graph.pbtxt", graph), error);
    g_autoptr(Session) session = session_create(fuzz_workers(), model, fuzz_target());
    Job job = {model, .steps = 1, .checkpoints = fuzz_folder(), .tell = tell_nobody};
    LIST_PUSH(arena, &job.requests, (Request){0});
    LIST_PUSH(arena, &job.results, ((ResultFile){"y.csv", fuzz_file(arena, "y.partial", graph)}));
    fuzz_file(arena, "checkpoint", input);
    const Keeper *keeper = keeper_create(arena, session, model, error);
    Checkpoints *checkpoints = checkpoints_open(arena, &job, keeper, error);
    Milestone milestone = {.marks = &(ResultMark){0}};
    checkpoints_resume(checkpoints, &milestone, error);

    const char *prefix = arena_printf(arena, "%s/shoal-1", fuzz_folder());
    Bytes state = state_with(arena, model_outline(model) + keeper_outline(keeper), input);
    Results *results = results_create(session, job_step(&job), job.results);
    if (keeper_save(keeper, prefix, state, true, error) &&
        checkpoints_resume(checkpoints, &milestone, error))
        results_resume(results, milestone.marks, error);
    results_free(results);
    unlink(arena_printf(arena, "%s.index", prefix));
}
