// Times warm steps whose strings are new, as a server's are: each has them in another order.
// `shoal run` would feed the same ones to every step, and so run the string ops only once.
//
//     new_strings GRAPH FEED FILE FETCH THREADS STEPS
//
// Prints the line of `shoal run --time`.
#include "cli/stopwatch.h"
#include "common/formats/npy_strings.h"
#include "master/session/session.h"

#include <stdio.h>

enum {
    GRAPH = 1,
    FEED,
    PATH,
    FETCH,
    THREADS,
    STEPS,
    ARGUMENTS
};

static bool run_steps(Session *session, char **arguments, const Strings *strings, Error *error) {
    const char *fetch = arguments[FETCH];
    Request request = {{&(Feed){arguments[FEED], .strings = strings}, 1}, {&fetch, 1}};
    gint64 steps = g_ascii_strtoll(arguments[STEPS], NULL, 10);
    g_autoptr(Stopwatch) stopwatch = stopwatch_create(steps);
    for (gint64 step = 0; step < steps; step++) {
        Bytes *other = &strings->at[(step + 1) % strings_count(strings)], first = strings->at[0];
        strings->at[0] = *other;
        *other = first;
        g_autoptr(Call) call = session_prepare(session, &request, error);
        if (!call || !call_run(call, error))
            return false;
        stopwatch_lap(stopwatch);
    }
    stopwatch_report(stopwatch);
    return true;
}

static bool measure(Workers *workers, char **arguments, Error *error) {
    g_autoptr(Arena) arena = arena_create();
    g_autoptr(Model) model = model_read(arguments[GRAPH], error);
    NpyHeader header;
    if (!model || !npy_read_header(arguments[PATH], &header, error))
        return false;
    if (header.string_bytes == 0 || dims_product(header.type.shape) == 0)
        return FAIL(error, ERROR_INVALID, "%s holds no strings", arguments[PATH]);
    const Strings *strings = npy_read_strings(arena, arguments[PATH], &header, error);
    Target target = {.workers = 1, .threads = workers_shape(workers).threads};
    g_autoptr(Session) session = session_create(workers, model, &target);
    return strings && run_steps(session, arguments, strings, error);
}

int main(int count, char **arguments) {
    stopwatch_mark_start();
    if (count != ARGUMENTS) {
        fputs("usage: new_strings GRAPH FEED FILE FETCH THREADS STEPS\n", stderr);
        return 2;
    }
    Error error;
    WorkerOptions options = {.threads = (int)g_ascii_strtoll(arguments[THREADS], NULL, 10),
                             .timeout_seconds = 60};
    Workers *workers = workers_start(&options, &error);
    bool ok = workers && measure(workers, arguments, &error);
    if (workers)
        workers_stop(workers);
    if (!ok)
        fprintf(stderr, "new_strings: %s\n", error.message);
    return !ok;
}
