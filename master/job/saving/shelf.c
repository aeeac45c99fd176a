#include "master/job/saving/shelf.h"

#include "common/formats/draft.h"
#include "common/formats/text_format.h"
#include "common/formats/whole_file.h"
#include "protos/tensorflow/checkpoint.pb-c.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define STEM "shoal-"

enum {
    KEPT = 3,
    LOCK_TRIES = 20,
};

struct Shelf {
    const char *folder;
    int descriptor;
};

static void shelf_close(void *shelf) {
    close(((Shelf *)shelf)->descriptor);
}

// The step of the checkpoint that a file belongs to, or 0. `suffix` is what follows.
static int64_t step_of(const char *name, char **suffix) {
    if (!g_str_has_prefix(name, STEM) || !g_ascii_isdigit(name[strlen(STEM)]))
        return 0;
    int64_t step = g_ascii_strtoll(name + strlen(STEM), suffix, 10);
    return strcmp(*suffix, ".index") == 0 || g_str_has_prefix(*suffix, ".data-") ? step : 0;
}

bool steps_include(Steps steps, int64_t step) {
    for (int i = 0; i < steps.count; i++)
        if (steps.at[i] == step)
            return true;
    return false;
}

// Indexes go first, so that no checkpoint is ever seen without its data.
static void remove_others(const Shelf *shelf, Steps kept) {
    for (int pass = 0; pass < 2; pass++) {
        g_autoptr(GDir) listing = g_dir_open(shelf->folder, 0, NULL);
        for (const char *name; listing && (name = g_dir_read_name(listing));) {
            char *suffix = NULL;
            int64_t step = step_of(name, &suffix);
            if (is_draft_name(name) || (step > 0 && !steps_include(kept, step) &&
                                        (pass > 0 || strcmp(suffix, ".index") == 0)))
                unlinkat(shelf->descriptor, name, 0);
        }
    }
}

static bool open_folder(Shelf *shelf, Arena *arena, Error *error) {
    if (g_mkdir_with_parents(shelf->folder, 0777) != 0 || access(shelf->folder, W_OK) != 0 ||
        (shelf->descriptor = open(shelf->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return FAIL_ERRNO(error, "cannot write checkpoints in %s", shelf->folder);
    arena_adopt(arena, shelf, shelf_close);
    // One that was just killed takes a moment to go. Any other failure means that the file system
    // has no locks.
    for (int tries = 0; flock(shelf->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
         tries++) {
        if (tries == LOCK_TRIES)
            return FAIL(error, ERROR_PRECONDITION, "another job is writing its checkpoints in %s",
                        shelf->folder);
        g_usleep(G_USEC_PER_SEC / 10);
    }
    return true;
}

Shelf *shelf_open(Arena *arena, const char *folder, Error *error) {
    Shelf *shelf = ARENA_NEW(arena, Shelf);
    shelf->folder = folder;
    if (!open_folder(shelf, arena, error))
        return NULL;
    remove_others(shelf, shelf_steps(shelf, arena));
    return shelf;
}

const char *shelf_prefix(const Shelf *shelf, int64_t step, Arena *arena) {
    const char *separator = g_str_has_suffix(shelf->folder, "/") ? "" : "/";
    return arena_printf(arena, "%s%s" STEM "%" PRId64, shelf->folder, separator, step);
}

static int compare_newest_first(const void *a, const void *b) {
    return (*(const int64_t *)a < *(const int64_t *)b) -
           (*(const int64_t *)a > *(const int64_t *)b);
}

Steps shelf_steps(const Shelf *shelf, Arena *arena) {
    Steps steps = {0};
    g_autoptr(GDir) listing = g_dir_open(shelf->folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        char *suffix = NULL;
        int64_t step = step_of(name, &suffix);
        if (step > 0 && strcmp(suffix, ".index") == 0)
            LIST_PUSH(arena, &steps, step);
    }
    if (steps.count > 0)
        qsort(steps.at, (size_t)steps.count, sizeof *steps.at, compare_newest_first);
    return steps;
}

const char *shelf_path(const Shelf *shelf, const char *name, Arena *arena) {
    g_autofree char *last = g_path_get_basename(name);
    return arena_printf(arena, "%s/%s", shelf->folder, last);
}

const char *shelf_named(const Shelf *shelf, Arena *arena, Error *error) {
    static const TextSchema schema = {&tensorflow__checkpoint_state__descriptor, ""};
    const char *path = shelf_path(shelf, "checkpoint", arena);
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return "";
    g_autoptr(GString) text = read_whole_file(path, error);
    const Tensorflow__CheckpointState *state =
        text ? protobuf_parse_text(arena, &schema, (Bytes){text->str, text->len}, error) : NULL;
    if (state && *state->model_checkpoint_path)
        return state->model_checkpoint_path;
    if (state)
        error_set(error, ERROR_DAMAGED, "it names no checkpoint");
    error_add_context(error, "%s", path);
    return NULL;
}

// `steps` has the newest first.
static bool write_state(const Shelf *shelf, const char *name, Steps steps, Error *error) {
    g_autoptr(GString) text = g_string_new("");
    g_string_printf(text, "model_checkpoint_path: \"" STEM "%" PRId64 "\"\n", steps.at[0]);
    for (int i = steps.count; i-- > 0;)
        g_string_append_printf(text, "all_model_checkpoint_paths: \"" STEM "%" PRId64 "\"\n",
                               steps.at[i]);
    g_autofree char *path = g_build_filename(shelf->folder, name, NULL);
    return write_whole_file(path, (Bytes){text->str, text->len}, error);
}

bool shelf_publish(const Shelf *shelf, int64_t step, int64_t best_step, Error *error) {
    g_autoptr(Arena) scratch = arena_create();
    Steps all = shelf_steps(shelf, scratch), kept = {0};
    // Any later ones were passed over.
    for (int i = 0; i < all.count; i++)
        if (all.at[i] <= step && (kept.count < KEPT || all.at[i] == best_step))
            LIST_PUSH(scratch, &kept, all.at[i]);
    if (kept.count == 0)
        return FAIL(error, ERROR_NOT_FOUND, "the checkpoint has vanished from %s", shelf->folder);
    if (!write_state(shelf, "checkpoint", kept, error) ||
        (best_step > 0 && !write_state(shelf, "best", (Steps){&best_step, 1}, error)))
        return false;
    remove_others(shelf, kept);
    return true;
}
