#include "cli/launch/mpirun.h"

#include "cli/launch.h"
#include "cli/run/progress.h"
#include "common/base/own_program.h"
#include "common/formats/whole_file.h"

#include <ftw.h>
#include <glib.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#define ARGUMENTS_VARIABLE "SHOAL_ARGUMENTS"

enum {
    FOLDER_BYTES_PER_RANK = 8 << 20
};

// The library travels inside the program, which so remains a single file.
__asm__(".pushsection .rodata\n"
        "preload_start: .incbin \"" SHOAL_PRELOAD "\"\n"
        "preload_end:\n"
        ".popsection");
extern const char preload_start[] __attribute__((visibility("hidden")));
extern const char preload_end[] __attribute__((visibility("hidden")));

static const char *const settings[][2] = {
    // This machine only, even inside a scheduler's allocation, and without needing ssh.
    {"OMPI_MCA_plm", "isolated"},
    {"OMPI_MCA_ras", "^slurm,gridengine,tm,lsf"},
    {"OMPI_MCA_pml", "ob1"},
    {"OMPI_MCA_btl", "self,vader"},
    {"OMPI_MCA_osc", "sm"},
    {"OMPI_MCA_oob_tcp_if_include", "lo"},
    // The launcher reports a crash in one line.
    {"OMPI_MCA_opal_signal", ""},
    // With epoll, PMIx's libevent prints a warning now and then when a rank dies.
    {"EVENT_NOEPOLL", "1"},
    // Looking for devices takes longer than the rest of the start.
    {"HWLOC_PLUGINS_PATH", ""},
    {"HWLOC_COMPONENTS", "-linux:io,-x86"},
};

static void set_variable(Mpirun *mpirun, const char *name, const char *value) {
    mpirun->environment = g_environ_setenv(mpirun->environment, name, value, true);
}

// mpirun passes no descriptors on to the ranks.
static void share_file(Mpirun *mpirun, const char *variable, int descriptor) {
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", getpid(), descriptor);
    set_variable(mpirun, variable, path);
}

static bool outnumber_processors(int ranks) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 && ranks > CPU_COUNT(&allowed);
}

static void compose_environment(Mpirun *mpirun, int ranks) {
    mpirun->environment = g_get_environ();
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        set_variable(mpirun, settings[i][0], settings[i][1]);
    g_autofree char *preload = g_strdup_printf("/proc/self/fd/%d", mpirun->preload);
    g_autofree char *notes = g_strdup_printf("%d", mpirun->notes);
    g_autofree char *columns = g_strdup_printf("%d", terminal_columns());
    set_variable(mpirun, COLUMNS_VARIABLE, columns);
    share_file(mpirun, WHEREABOUTS_VARIABLE, mpirun->whereabouts);
    share_file(mpirun, ARGUMENTS_VARIABLE, mpirun->users_arguments);
    set_variable(mpirun, "LD_PRELOAD", preload);
    set_variable(mpirun, "OPAL_OUTPUT_STDERR_FD", notes);
    // Jobs that start together would race to make and remove the usual folder.
    set_variable(mpirun, "OMPI_MCA_orte_top_session_dir", mpirun->folder);
    set_variable(mpirun, "OMPI_MCA_btl_vader_backing_directory", mpirun->folder);
    set_variable(mpirun, "OMPI_MCA_mpi_yield_when_idle", outnumber_processors(ranks) ? "1" : "0");
}

static void compose_arguments(Mpirun *mpirun, int ranks, const char *program, const char *command) {
    const char *users_preload = g_getenv("LD_PRELOAD");
    g_autofree char *count = g_strdup_printf("%d", ranks);
    g_autofree char *preload = g_strconcat("LD_PRELOAD=", users_preload, NULL);
    g_autoptr(GStrvBuilder) line = g_strv_builder_new();
    g_strv_builder_add_many(line, "mpirun", "-n", count, "--allow-run-as-root", "--oversubscribe",
                            "--bind-to", "none", NULL);
    // These two are meant for mpirun alone.
    g_strv_builder_add_many(line, "-x", preload, "-x", "OPAL_OUTPUT_STDERR_FD=2", program, command,
                            NULL);
    mpirun->arguments = g_strv_builder_end(line);
}

// mpirun would take some arguments, such as ":", for its own, and fails if they exceed 128 KiB in
// all. So the ranks get them in a file, each with its terminator.
static bool write_arguments(const Mpirun *mpirun, char *const *arguments, Error *error) {
    g_autoptr(GString) text = g_string_new("");
    for (char *const *argument = arguments; *argument; argument++)
        g_string_append_len(text, *argument, (gssize)strlen(*argument) + 1);
    return write(mpirun->users_arguments, text->str, text->len) == (ssize_t)text->len ||
           FAIL_ERRNO(error, "cannot prepare to run mpirun");
}

char *const *launch_arguments(char *const *given, Arena *arena, Error *error) {
    const char *path = g_getenv(ARGUMENTS_VARIABLE);
    if (!path)
        return given;
    g_autoptr(GString) text = read_whole_file(path, error);
    if (!text) {
        error_add_context(error, "%s", path);
        return NULL;
    }
    LIST(char *) arguments = {0};
    for (size_t at = 0; at < text->len; at += strlen(text->str + at) + 1)
        LIST_PUSH(arena, &arguments, arena_printf(arena, "%s", text->str + at));
    LIST_PUSH(arena, &arguments, NULL);
    return arguments.at;
}

// Open MPI's transport maps a file for each rank, which is best in memory if there is room.
static const char *choose_parent_folder(int ranks) {
    struct statvfs space;
    bool roomy = access("/dev/shm", W_OK) == 0 && statvfs("/dev/shm", &space) == 0 &&
                 space.f_bavail * space.f_frsize / FOLDER_BYTES_PER_RANK > (unsigned)ranks + 2;
    return roomy ? "/dev/shm" : g_get_tmp_dir();
}

bool mpirun_prepare(Mpirun *mpirun, int ranks, char *const *arguments, Error *error) {
    *mpirun = (Mpirun){.preload = memfd_create("preload", 0),
                       .notes = memfd_create("notes", 0),
                       .whereabouts = memfd_create("whereabouts", MFD_CLOEXEC),
                       .users_arguments = memfd_create("arguments", MFD_CLOEXEC)};
    ssize_t bytes = (ssize_t)((uintptr_t)preload_end - (uintptr_t)preload_start);
    if (mpirun->notes < 0 || write(mpirun->preload, preload_start, (size_t)bytes) != bytes)
        return FAIL_ERRNO(error, "cannot prepare to run mpirun");
    g_autofree char *program = own_program_path();
    if (!program)
        return FAIL_ERRNO(error, "cannot find this program's own file");
    const char *parent = choose_parent_folder(ranks);
    g_autofree char *folder = g_build_filename(parent, "shoal-XXXXXX", NULL);
    if (!g_mkdtemp(folder))
        return FAIL_ERRNO(error, "cannot make a folder in %s", parent);
    mpirun->folder = g_steal_pointer(&folder);
    compose_environment(mpirun, ranks);
    compose_arguments(mpirun, ranks, program, arguments[0]); // which is only for ps to show
    return write_arguments(mpirun, arguments, error);
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status,
                        G_GNUC_UNUSED int kind, G_GNUC_UNUSED struct FTW *place) {
    remove(path);
    return 0;
}

void mpirun_release(Mpirun *mpirun) {
    if (mpirun->folder)
        nftw(mpirun->folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
    close(mpirun->preload);
    close(mpirun->notes);
    close(mpirun->whereabouts);
    close(mpirun->users_arguments);
    g_strfreev(mpirun->arguments);
    g_strfreev(mpirun->environment);
    g_free(mpirun->folder);
}

// The start of mpirun's notes as one line, without their frames.
static char *read_notes(const Mpirun *mpirun) {
    char notes[ERROR_MESSAGE_BYTES] = "";
    if (pread(mpirun->notes, notes, sizeof notes - 1, 0) <= 0)
        return g_strdup("");
    g_autofree char *text = g_utf8_make_valid(notes, -1);
    g_auto(GStrv) words = g_regex_split_simple("(?:\\s|-{5,})+", text, 0, 0);
    return g_strstrip(g_strjoinv(" ", words));
}

static char *describe_whereabouts(const Mpirun *mpirun, const char *rank) {
    char node[WHEREABOUTS_BYTES] = "";
    off_t slot = (off_t)g_ascii_strtoll(rank, NULL, 10) * WHEREABOUTS_BYTES;
    return pread(mpirun->whereabouts, node, sizeof node - 1, slot) > 0 && *node
               ? g_strdup_printf(", last seen at node '%s',", node)
               : g_strdup("");
}

bool mpirun_explain(const Mpirun *mpirun, int status, Error *error) {
    if (WIFSIGNALED(status))
        return FAIL(error, ERROR_UNAVAILABLE, "mpirun was ended by signal %d (%s)",
                    WTERMSIG(status), strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status) == 0)
        return true;
    g_autofree char *notes = read_notes(mpirun);
    g_auto(GStrv) parts = g_regex_split_simple(
        "process rank (\\d+) with PID \\d+ on node (\\S+) exited on (signal [^.]*)", notes, 0, 0);
    if (g_strv_length(parts) > 3) {
        g_autofree char *place = describe_whereabouts(mpirun, parts[1]);
        return FAIL(error, ERROR_UNAVAILABLE, "worker %s on %s%s was ended by %s%s", parts[1],
                    parts[2], place, parts[3],
                    WEXITSTATUS(status) == 128 + SIGKILL ? ", perhaps for lack of memory" : "");
    }
    // The last is how Open MPI 4.1 sometimes garbles the one before.
    if (!notes[0] ||
        g_regex_match_simple("non-zero exit code|MPI_ABORT|show_help\\.c", notes, 0, 0))
        return true;
    return FAIL(error, ERROR_UNAVAILABLE, "mpirun failed: %s", notes);
}
