#include "common/base/data_root.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool confined;
static const char *data_root;

void data_root_confine(const char *root) {
    confined = true;
    data_root = root;
}

// Follows the links in as much of an absolute path as exists. NULL if the rest cannot be trusted:
// it starts with a link to nowhere, or goes back up.
static char *follow_links(const char *path) {
    char *real = realpath(path, NULL);
    struct stat status;
    if (real || lstat(path, &status) == 0)
        return real;
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *folder = strcmp(name, "..") != 0 ? follow_links(parent) : NULL;
    return folder ? g_build_filename(folder, name, NULL) : NULL;
}

static bool is_within_root(const char *path) {
    size_t length = strlen(data_root);
    return strncmp(path, data_root, length) == 0 &&
           (length == 1 || path[length] == '/' || path[length] == '\0');
}

const char *data_root_resolve(Arena *arena, const char *path, Error *error) {
    if (!confined)
        return arena_printf(arena, "%s", path);
    if (!data_root) {
        error_set(error, ERROR_DENIED,
                  "the server touches no file, such as '%.1000s', unless it is started with "
                  "--data-root",
                  path);
        return NULL;
    }
    g_autofree char *absolute =
        g_path_is_absolute(path) ? g_strdup(path) : g_build_filename(data_root, path, NULL);
    g_autofree char *real = strlen(absolute) < PATH_MAX ? follow_links(absolute) : NULL;
    if (real && is_within_root(real))
        return arena_printf(arena, "%s", real);
    error_set(error, ERROR_DENIED, "'%.1000s' does not lead into the server's --data-root, %s",
              path, data_root);
    return NULL;
}
