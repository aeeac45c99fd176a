#include "worker/codegen/object_files.h"

#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FILE_COUNT = 1 << 15
};

// A file is the object and then this, which vouches for both the key and the contents.
static XXH128_hash_t seal(XXH128_hash_t key, const void *object, size_t bytes) {
    XXH128_hash_t parts[] = {key, XXH3_128bits(object, bytes)};
    return XXH3_128bits(parts, sizeof parts);
}

// NULL unless the folder is this user's alone, since its contents are run.
static char *path_for(XXH128_hash_t key) {
    g_autofree char *folder = g_build_filename(g_get_user_cache_dir(), "shoal", "kernels", NULL);
    struct stat status;
    if (g_mkdir_with_parents(folder, S_IRWXU) != 0 || stat(folder, &status) != 0 ||
        status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
        return NULL;
    return g_strdup_printf("%s/%04x", folder, (unsigned)(key.low64 % FILE_COUNT));
}

GBytes *object_file_read(XXH128_hash_t key) {
    g_autofree char *path = path_for(key);
    g_autofree char *contents = NULL;
    gsize bytes = 0;
    if (!path || !g_file_get_contents(path, &contents, &bytes, NULL) || bytes <= sizeof key)
        return NULL;
    bytes -= sizeof key;
    XXH128_hash_t expected = seal(key, contents, bytes);
    if (memcmp(contents + bytes, &expected, sizeof expected) != 0)
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&contents), bytes);
}

void object_file_write(XXH128_hash_t key, GBytes *object) {
    g_autofree char *path = path_for(key);
    gsize bytes;
    const char *data = g_bytes_get_data(object, &bytes);
    XXH128_hash_t sealed = seal(key, data, bytes);
    g_autoptr(GString) contents = g_string_new_len(data, (gssize)bytes);
    g_string_append_len(contents, (const char *)&sealed, sizeof sealed);
    if (path)
        g_file_set_contents_full(path, contents->str, (gssize)contents->len,
                                 G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING,
                                 S_IRUSR | S_IWUSR, NULL);
}
