// Runs mpirun as a child, passes signals on to it, and makes sure that nothing outlives it.
#include "cli/launch.h"

#include "cli/commands.h"
#include "cli/launch/mpirun.h"

#include <errno.h>
#include <glib.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM};

// Signals that were ignored at the start, as under nohup, stay so.
static sigset_t signals_to_watch(void) {
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < G_N_ELEMENTS(ending_signals); i++) {
        struct sigaction action;
        if (sigaction(ending_signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, ending_signals[i]);
    }
    sigaddset(&signals, SIGTSTP);
    sigaddset(&signals, SIGCONT);
    sigaddset(&signals, SIGCHLD);
    return signals;
}

typedef struct {
    pid_t launcher;
    sigset_t mask;
} Inheritance;

static void prepare_child(void *context) {
    const Inheritance *inheritance = context;
    // In a group of its own it gets each of the terminal's signals once, from the launcher. A
    // second one would make it leave without ending the ranks.
    setpgid(0, 0);
    signal(SIGTTOU, SIG_IGN);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != inheritance->launcher)
        _exit(EXIT_FAILURE);
    sigprocmask(SIG_SETMASK, &inheritance->mask, NULL);
}

static bool spawn(const Mpirun *mpirun, const sigset_t *mask, pid_t *child, int *output,
                  Error *error) {
    Inheritance inheritance = {getpid(), *mask};
    GSpawnFlags flags = G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD |
                        G_SPAWN_CHILD_INHERITS_STDIN | G_SPAWN_LEAVE_DESCRIPTORS_OPEN;
    g_autoptr(GError) cause = NULL;
    if (g_spawn_async_with_pipes(NULL, mpirun->arguments, mpirun->environment, flags, prepare_child,
                                 &inheritance, child, NULL, output, NULL, &cause))
        return true;
    return FAIL(error, ERROR_PRECONDITION, "-n needs Open MPI's mpirun (Debian's openmpi-bin): %s",
                cause->code == G_SPAWN_ERROR_NOENT ? "it is not on the PATH" : cause->message);
}

// Copies mpirun's output to ours, because mpirun would overlook a full disk and crash on a closed
// pipe. Returns the errno of a failed write, or 0.
static void *relay_output(void *descriptor) {
    int failure = 0;
    char buffer[BUFSIZ];
    for (ssize_t bytes; (bytes = read(GPOINTER_TO_INT(descriptor), buffer, sizeof buffer)) > 0;) {
        if (failure || (fwrite(buffer, (size_t)bytes, 1, stdout) == 1 && fflush(stdout) == 0))
            continue;
        failure = errno;
        if (failure == EPIPE)
            kill(getpid(), SIGPIPE); // the kernel's own went to this thread, which blocks it
    }
    close(GPOINTER_TO_INT(descriptor));
    return GINT_TO_POINTER(failure);
}

// Returns the signal that asked the job to end, or 0.
static int supervise(pid_t mpirun, const sigset_t *signals, int *status) {
    int ending = 0;
    while (waitpid(mpirun, status, WNOHANG) == 0) {
        int number = sigwaitinfo(signals, NULL);
        if (number == SIGTSTP || number == SIGCONT) {
            kill(mpirun, number);
            if (number == SIGTSTP)
                raise(SIGSTOP);
        } else if (number > 0 && number != SIGCHLD) {
            kill(mpirun, ending ? SIGKILL : SIGTERM);
            ending = number;
        }
    }
    return ending;
}

static char **list_children(void) {
    g_autofree char *path = g_strdup_printf("/proc/self/task/%d/children", getpid());
    g_autofree char *text = NULL;
    return g_strsplit(g_file_get_contents(path, &text, NULL, NULL) ? g_strstrip(text) : "", " ",
                      -1);
}

// Ranks that mpirun left behind have become this process's children. `strangers` were there before.
static void end_orphans(char **strangers) {
    g_auto(GStrv) children = list_children();
    for (char **child = children; *child; child++) {
        if (g_strv_contains((const char *const *)strangers, *child))
            continue;
        pid_t orphan = (pid_t)strtol(*child, NULL, 10);
        kill(orphan, SIGKILL);
        waitpid(orphan, NULL, 0);
    }
}

typedef struct {
    int status; // mpirun's, from waitpid
    int ending; // as supervise returns
} Outcome;

static bool run_job(const Mpirun *mpirun, const sigset_t *signals, const sigset_t *mask,
                    Outcome *outcome, Error *error) {
    g_auto(GStrv) strangers = list_children();
    pid_t child;
    int output;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (!spawn(mpirun, mask, &child, &output, error))
        return false;
    GThread *relay = g_thread_new("relay", relay_output, GINT_TO_POINTER(output));
    outcome->ending = supervise(child, signals, &outcome->status);
    end_orphans(strangers);
    if (outcome->ending) {
        g_thread_unref(relay); // its reader may have stalled, and the process is about to end
        return true;
    }
    int failure = GPOINTER_TO_INT(g_thread_join(relay));
    if (!mpirun_explain(mpirun, outcome->status, error))
        return false;
    errno = failure;
    return !failure || FAIL_ERRNO(error, "cannot write to standard output");
}

int launch_workers(int count, char *const *arguments) {
    sigset_t signals = signals_to_watch();
    sigset_t mask;
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &mask);
    Mpirun mpirun;
    Error error;
    Outcome outcome = {0};
    bool ok = mpirun_prepare(&mpirun, count, arguments, &error) &&
              run_job(&mpirun, &signals, &mask, &outcome, &error);
    mpirun_release(&mpirun);
    // A shell stops its script only if the command died of the interrupt.
    if (outcome.ending)
        raise(outcome.ending);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    if (!ok)
        tell("%s", error.message);
    return ok && !outcome.ending ? WEXITSTATUS(outcome.status) : EXIT_FAILURE;
}
