// The shoal command. Under mpirun only rank 0 prints, and only its exit status is not 0: mpirun
// would take another's as the signal to kill rank 0, perhaps before it has said what went wrong.
#include "cli/commands.h"
#include "cli/launch.h"
#include "cli/stopwatch.h"
#include "common/base/own_program.h"

#include <signal.h>
#include <unistd.h>

static int status_of(bool ok, const Error *error) {
    if (ok)
        return STATUS_DONE;
    tell("%s", error->message);
    if (error->code == ERROR_CANCELLED && workers_stop_is_asked())
        return STATUS_STOPPED;
    return error->code == ERROR_UNSUPPORTED ? STATUS_UNSUPPORTED : STATUS_FAILED;
}

static int usage_error(const Command *command, const char *message) {
    tell("%s", message);
    tell("see 'shoal %s%s--help'", command ? command->name : "", command ? " " : "");
    return STATUS_USAGE;
}

static int work(const Options *options, bool first) {
    Error error;
    run_catch_signals(options);
    Workers *workers = workers_start(&options->worker, &error);
    if (!workers)
        return first ? status_of(false, &error) : STATUS_DONE;
    int status = STATUS_DONE;
    workers_expect_progress(true);
    bool alike = run_compare_files(options, workers, &error);
    workers_expect_progress(workers_is_master(workers) && options->command->bit == COMMAND_RUN);
    if (workers_is_master(workers))
        status = status_of(alike && options->command->perform(options, workers, &error), &error);
    else
        workers_serve(workers);
    workers_expect_progress(false);
    workers_stop(workers);
    return status;
}

// Becomes the program that has the commands that need gRPC.
static int hand_over(char **arguments, bool first) {
    g_autofree char *self = own_program_path();
    g_autofree char *folder = g_path_get_dirname(self ? self : arguments[0]);
    g_autofree char *sibling = g_build_filename(folder, "shoal-grpc", NULL);
    execv(sibling, arguments);
    Error error;
    error_set_from_errno(&error, "this command needs %s", sibling);
    return first ? status_of(false, &error) : STATUS_DONE;
}

int main(int argc G_GNUC_UNUSED, char **argv) {
    stopwatch_mark_start();
    signal(SIGXFSZ, SIG_IGN); // so that a file over the size limit is an ordinary error
    bool launched = workers_launched_rank() >= 0;
    bool first = workers_launched_rank() <= 0;
    g_autoptr(Arena) arena = arena_create();
    Options options;
    Error error;
    char *const *arguments = launched ? launch_arguments(argv + 1, arena, &error) : argv + 1;
    if (!arguments)
        return status_of(false, &error);
    bool parsed = options_parse(&options, arena, arguments, &error);
    const Command *command = options.command;
    bool performs = parsed && !options.help && !options.version;
    bool needs_workers = performs && command->check;

    if (performs && !command->perform)
        return hand_over(argv, first);
    if (needs_workers && !options.job.restarts &&
        (options.workers == 0 || (options.workers == 1 && !launched)))
        return work(&options, first);
    if (!first)
        return STATUS_DONE;
    if (!parsed)
        return usage_error(command, error.message);
    if (options.help)
        return status_of(print_and_free(help_text(command), &error), &error);
    if (options.version)
        return status_of(print_and_free(g_strdup("shoal " SHOAL_VERSION "\n"), &error), &error);
    if (!needs_workers)
        return status_of(command->perform(&options, NULL, &error), &error);
    if (launched)
        return usage_error(
            command, "under mpirun or srun every rank is a worker: leave out -n and --restarts");
    if (!command->check(&options, &error))
        return status_of(false, &error);
    return launch_workers(&(Launch){MAX(options.workers, 1), options.forwarded.at,
                                    options.job.checkpoint != NULL, options.job.restarts});
}
