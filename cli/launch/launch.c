// Runs mpirun as a child, passes signals on to it, and makes sure that nothing outlives it.
#include "cli/launch.h"

#include "cli/commands.h"
#include "cli/launch/mpirun.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGUSR1};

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

static GArray *list_children(pid_t parent) {
    GArray *children = g_array_new(false, false, sizeof(pid_t));
    g_autofree char *threads = g_strdup_printf("/proc/%d/task", parent);
    g_autoptr(GDir) folder = g_dir_open(threads, 0, NULL);
    for (const char *thread; folder && (thread = g_dir_read_name(folder));) {
        g_autofree char *path = g_build_filename(threads, thread, "children", NULL);
        g_autofree char *text = NULL;
        if (!g_file_get_contents(path, &text, NULL, NULL))
            continue;
        char *rest = text;
        for (pid_t child; (child = (pid_t)strtol(rest, &rest, 10)) > 0;)
            g_array_append_val(children, child);
    }
    return children;
}

// mpirun could pass the signal on itself, but would print that it does. False if there are no
// ranks.
static bool signal_ranks(pid_t mpirun, int number) {
    g_autoptr(GArray) ranks = list_children(mpirun);
    for (guint i = 0; i < ranks->len; i++)
        kill(g_array_index(ranks, pid_t, i), number);
    return ranks->len > 0;
}

// Ranks that mpirun left behind have become this process's children. `strangers` were there before.
static void end_orphans(const GArray *strangers) {
    g_autoptr(GArray) children = list_children(getpid());
    for (guint i = 0; i < children->len; i++) {
        pid_t child = g_array_index(children, pid_t, i);
        bool stranger = false;
        for (guint j = 0; j < strangers->len; j++)
            stranger |= g_array_index(strangers, pid_t, j) == child;
        if (!stranger && kill(child, SIGKILL) == 0)
            waitpid(child, NULL, 0);
    }
}

// One thread does all of this: with two, mpirun would hear of its parent's death twice.
typedef struct {
    const Launch *launch;
    pid_t mpirun; // 0 once it has ended
    int status;   // then, from waitpid
    int ending;   // the signal that asked the job to end, or 0
    int stopping; // the signal that asked it to stop with a checkpoint, or 0
    GArray *strangers;

    // mpirun's output passes through here, since it overlooks a full disk and crashes on a closed
    // pipe. Writes are short and wait for room, so a stalled reader does not hold up signals.
    int output; // -1 after its end
    int write_errno;
    ssize_t pending;
    char buffer[PIPE_BUF];
} Job;

static void take_signal(Job *job, int signals) {
    struct signalfd_siginfo info;
    if (read(signals, &info, sizeof info) != sizeof info)
        return;
    int number = (int)info.ssi_signo;
    if (number == SIGCHLD) {
        if (job->mpirun && waitpid(job->mpirun, &job->status, WNOHANG) != 0) {
            job->mpirun = 0;
            end_orphans(job->strangers);
        }
    } else if (number == SIGTSTP || number == SIGCONT) {
        signal_ranks(job->mpirun, number == SIGTSTP ? SIGSTOP : SIGCONT);
        if (number == SIGTSTP)
            raise(SIGSTOP);
    } else if (job->launch->has_checkpoints && number != SIGQUIT &&
               (!job->stopping || number != SIGINT) && signal_ranks(job->mpirun, SIGUSR1)) {
        job->stopping = number;
    } else {
        if (job->mpirun)
            kill(job->mpirun, job->ending ? SIGKILL : SIGTERM);
        job->ending = number;
    }
}

static void relay_output(Job *job) {
    if (job->pending > 0) {
        if (fwrite(job->buffer, (size_t)job->pending, 1, stdout) != 1 || fflush(stdout) != 0)
            job->write_errno = errno;
        job->pending = 0;
        return;
    }
    ssize_t bytes = read(job->output, job->buffer, sizeof job->buffer);
    if (bytes <= 0) {
        close(job->output);
        job->output = -1;
    } else if (!job->write_errno && !job->ending) {
        job->pending = bytes;
    }
}

static void supervise(Job *job, int signals) {
    while (job->mpirun || (job->output >= 0 && !job->ending)) {
        struct pollfd events[] = {{signals, POLLIN}, {job->output, POLLIN}};
        if (job->ending)
            job->pending = 0;
        if (job->pending > 0)
            events[1] = (struct pollfd){STDOUT_FILENO, POLLOUT};
        poll(events, G_N_ELEMENTS(events), -1);
        if (events[0].revents)
            take_signal(job, signals);
        else if (events[1].revents)
            relay_output(job);
    }
}

static bool run_job(Job *job, const Mpirun *mpirun, int signals, const sigset_t *mask,
                    Error *error) {
    if (signals < 0)
        return FAIL_ERRNO(error, "cannot watch for signals");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (!spawn(mpirun, mask, &job->mpirun, &job->output, error))
        return false;
    supervise(job, signals);
    // A rank that is still starting dies of the signal, before it has anything to save.
    if (job->stopping && !job->ending && WEXITSTATUS(job->status) == 128 + SIGUSR1)
        job->ending = job->stopping;
    if (job->ending)
        return true;
    if (!mpirun_explain(mpirun, job->status, error))
        return false;
    errno = job->write_errno;
    return errno == 0 || FAIL_ERRNO(error, "cannot write to standard output");
}

// A closed standard stream's number would go to one of the launcher's own files.
static void occupy_standard_streams(void) {
    int spare;
    do
        spare = open("/dev/null", O_RDONLY);
    while (spare >= 0 && spare <= STDERR_FILENO);
    if (spare >= 0)
        close(spare);
}

// Returns the exit status.
static int launch_once(const Launch *launch, Job *job, int signals, const sigset_t *mask) {
    *job = (Job){launch, .strangers = list_children(getpid())};
    Mpirun mpirun;
    Error error;
    bool ok = mpirun_prepare(&mpirun, launch->workers, launch->arguments, &error) &&
              run_job(job, &mpirun, signals, mask, &error);
    mpirun_release(&mpirun);
    g_array_unref(job->strangers);
    if (!ok)
        tell("%s", error.message);
    return ok && !job->ending ? WEXITSTATUS(job->status) : STATUS_FAILED;
}

int launch_workers(const Launch *launch) {
    occupy_standard_streams();
    sigset_t watched = signals_to_watch();
    sigset_t mask;
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &watched, &mask);
    int signals = signalfd(-1, &watched, SFD_CLOEXEC);
    Job job;
    int status = launch_once(launch, &job, signals, &mask);
    for (int restart = 1;
         status == STATUS_FAILED && !job.ending && !job.stopping && restart <= launch->restarts;
         restart++) {
        tell("restart %d of %d", restart, launch->restarts);
        status = launch_once(launch, &job, signals, &mask);
    }
    close(signals);
    // A shell stops its script only if the command died of the interrupt.
    if (job.ending)
        raise(job.ending);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    return status;
}
