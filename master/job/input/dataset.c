#include "master/job/input/dataset.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    SAMPLES = 16,
    SAMPLE_BYTES = 4096,
};

bool is_csv_path(const char *path) {
    return fnmatch("*.[ct]sv", path, FNM_CASEFOLD) == 0 ||
           fnmatch("*.[ct]sv.gz", path, FNM_CASEFOLD) == 0;
}

bool is_glob(const char *path) {
    return strpbrk(path, "*?[") && !g_file_test(path, G_FILE_TEST_EXISTS);
}

static int compare_naturally(const void *a, const void *b) {
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

bool list_files(Arena *arena, const char *pattern, Names *paths, Error *error) {
    if (!is_glob(pattern)) {
        LIST_PUSH(arena, paths, pattern);
        return true;
    }
    glob_t found = {0};
    glob(pattern, GLOB_NOSORT | GLOB_TILDE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        LIST_PUSH(arena, paths, arena_printf(arena, "%s", found.gl_pathv[i]));
    globfree(&found);
    if (paths->count == 0)
        return FAIL(error, ERROR_NOT_FOUND, "no file matches %s", pattern);
    qsort(paths->at, (size_t)paths->count, sizeof *paths->at, compare_naturally);
    return true;
}

bool names_file(const char *pattern, const char *path) {
    struct stat ours, theirs;
    if (!is_glob(pattern))
        return stat(pattern, &ours) == 0 && stat(path, &theirs) == 0 &&
               ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
    g_autofree char *whole_pattern = g_canonicalize_filename(pattern, NULL);
    g_autofree char *whole_path = g_canonicalize_filename(path, NULL);
    return fnmatch(whole_pattern, whole_path, FNM_PATHNAME | FNM_PERIOD) == 0;
}

uint64_t file_signature(const char *path, uint64_t seed) {
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (!file)
        return seed;
    uint64_t signature = seed + (uint64_t)status.st_size;
    int64_t stride = MAX((status.st_size - SAMPLE_BYTES) / (SAMPLES - 1), SAMPLE_BYTES);
    for (int i = 0; i < SAMPLES; i++) {
        char sample[SAMPLE_BYTES];
        int64_t offset = i + 1 < SAMPLES ? i * stride : MAX(status.st_size - SAMPLE_BYTES, 0);
        ssize_t length = pread(fileno(file), sample, sizeof sample, offset);
        signature = XXH3_64bits_withSeed(sample, (size_t)MAX(length, 0), signature);
    }
    fclose(file);
    return signature;
}

uint64_t dataset_signature(const Dataset *dataset) {
    g_autoptr(Arena) scratch = arena_create();
    uint64_t sum = dataset->shuffles ? dataset->seed + 1 : 0;
    // A sum, so that the order of the options does not matter.
    for (int i = 0; i < dataset->inputs.count; i++) {
        const Input *input = &dataset->inputs.at[i];
        const char *label = arena_printf(scratch, "%s=%s", input->name ? input->name : "",
                                         input->columns ? input->columns : "");
        uint64_t signature = text_signature(label, 0);
        Names paths = {0};
        Error unreadable; // reading them says so
        list_files(scratch, input->files, &paths, &unreadable);
        for (int j = 0; j < paths.count; j++)
            signature = file_signature(paths.at[j], signature);
        sum += signature;
    }
    return sum;
}

uint64_t text_signature(const char *text, uint64_t seed) {
    return XXH3_64bits_withSeed(text, strlen(text), seed);
}

bool dataset_feeds(const Dataset *dataset, const char *name) {
    for (int i = 0; i < dataset->inputs.count; i++)
        if (g_strcmp0(dataset->inputs.at[i].name, name) == 0)
            return true;
    return false;
}

uint64_t tables_signature(const Request *request, const Dataset *dataset) {
    uint64_t sum = text_signature(dataset->empty ? dataset->empty : "", 0);
    for (int i = 0; i < request->feeds.count; i++) {
        const Feed *feed = &request->feeds.at[i];
        if (dataset_feeds(dataset, feed->name))
            continue;
        uint64_t signature = 0;
        if (feed->tensor)
            signature = XXH3_64bits(feed->tensor->data, (size_t)type_bytes(feed->type));
        for (int64_t j = 0; feed->strings && j < strings_count(feed->strings); j++)
            signature = XXH3_64bits_withSeed(feed->strings->at[j].data, feed->strings->at[j].length,
                                             signature);
        sum += text_signature(feed->name, signature);
    }
    return sum;
}

int64_t element_bytes(DType dtype) {
    return dtype == DTYPE_NONE ? (int64_t)sizeof(Bytes) : dtype_bytes(dtype);
}
