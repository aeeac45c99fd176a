#include "master/job/saving/export.h"

#include "common/formats/draft.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    DEEPEST_ASSET = 16
};

static char *graph_in(const char *folder, const Model *model) {
    g_autofree char *name = g_path_get_basename(model_files(model).graph);
    return g_build_filename(folder, name, NULL);
}

// The job's own checkpoints count as nothing, or else it could not resume.
static bool holds_a_model_or_nothing(const char *folder, const char *checkpoints) {
    static const char *const parts[] = {"saved_model.pb", "saved_model.pbtxt", "variables", NULL};
    g_autofree char *own = checkpoints ? realpath(checkpoints, NULL) : NULL;
    g_autofree char *own_prefix = g_strconcat(own ? own : "", "/", NULL);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    bool is_empty = true;
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        if (g_strv_contains(parts, name))
            return true;
        g_autofree char *prefix = g_strconcat(folder, "/", name, "/", NULL);
        is_empty &= g_str_has_prefix(own_prefix, prefix);
    }
    return listing && (is_empty || g_strcmp0(own, folder) == 0);
}

bool export_check(const Model *model, const char *folder, const char *checkpoints, Error *error) {
    if (!model_files(model).weights)
        return FAIL(
            error, ERROR_INVALID,
            "--export needs a SavedModel that has variables; --checkpoint saves any model's");
    g_autofree char *existing = realpath(folder, NULL);
    g_autofree char *source = realpath(model_files(model).folder, NULL);
    g_autofree char *absolute = g_canonicalize_filename(folder, NULL);
    g_autofree char *parent = g_path_get_dirname(absolute);
    if (access(existing ? existing : parent, W_OK) != 0)
        return FAIL_ERRNO(error, "cannot export to %s", folder);
    if (g_strcmp0(existing, source) == 0)
        return FAIL(error, ERROR_INVALID, "cannot export to %s: it is the model itself", folder);
    return !existing || holds_a_model_or_nothing(existing, checkpoints) ||
           FAIL(error, ERROR_INVALID,
                "cannot export to %s: it holds something other than a SavedModel", folder);
}

static bool copy_file(const char *from, const char *to, Error *error) {
    g_autoptr(GError) cause = NULL;
    g_autoptr(GMappedFile) file = g_mapped_file_new(from, false, &cause);
    if (!file)
        return FAIL(error, ERROR_NOT_FOUND, "%s", cause->message);
    size_t length = g_mapped_file_get_length(file);
    return write_whole_file(to, (Bytes){length ? g_mapped_file_get_contents(file) : "", length},
                            error);
}

static bool copy_assets(const char *from, const char *to, const char *name, int depth,
                        Error *error) {
    g_autofree char *source = g_build_filename(from, name, NULL);
    g_autofree char *target = g_build_filename(to, name, NULL);
    if (g_file_test(source, G_FILE_TEST_IS_REGULAR))
        return copy_file(source, target, error);
    g_autoptr(GDir) listing = depth < DEEPEST_ASSET ? g_dir_open(source, 0, NULL) : NULL;
    if (listing && g_mkdir_with_parents(target, 0777) != 0)
        return FAIL_ERRNO(error, "cannot make %s", target);
    for (const char *inner; listing && (inner = g_dir_read_name(listing));)
        if (!copy_assets(source, target, inner, depth + 1, error))
            return false;
    return true;
}

bool export_model(const Keeper *keeper, const Model *model, const char *folder, Error *error) {
    ModelFiles files = model_files(model);
    g_autofree char *graph = graph_in(folder, model);
    g_autofree char *fingerprint = g_build_filename(folder, "fingerprint.pb", NULL);
    g_autofree char *prefix = g_build_filename(folder, "variables", "variables", NULL);
    if (!keeper_can_export(keeper, error))
        return false;
    // An earlier model's graph must never be seen with these variables.
    if ((unlink(graph) != 0 && errno != ENOENT) || (unlink(fingerprint) != 0 && errno != ENOENT))
        return FAIL_ERRNO(error, "cannot export to %s", folder);
    return keeper_export(keeper, prefix, error) &&
           copy_assets(files.folder, folder, "assets", 0, error) &&
           copy_assets(files.folder, folder, "assets.extra", 0, error) &&
           copy_file(files.graph, graph, error);
}
