// Reading a model's file.
#include "master/import/model.h"

#include "common/formats/protobuf.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    READ_BYTES = 1 << 16
};

// Reads to the end, so that a pipe serves too.
static bool read_all(int file, GString *contents, Error *error) {
    struct stat status;
    if (fstat(file, &status) != 0)
        return FAIL_ERRNO(error, "cannot read it");
    size_t expected = (size_t)MAX(status.st_size, 0);
    while (MAX(contents->len, expected) <= INT32_MAX) {
        size_t used = contents->len;
        size_t room = used < expected ? expected - used : READ_BYTES;
        g_string_set_size(contents, used + room);
        ssize_t got = read(file, contents->str + used, room);
        g_string_set_size(contents, used + (size_t)MAX(got, 0));
        if (got <= 0)
            return got == 0 || FAIL_ERRNO(error, "cannot read it");
    }
    return FAIL(error, ERROR_DAMAGED, "it is not a GraphDef, which cannot be larger than 2 GiB");
}

static bool read_file(const char *path, GString *contents, Error *error) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return FAIL_ERRNO(error, "cannot open it");
    bool ok = read_all(file, contents, error);
    close(file);
    return ok;
}

// The files that people mistake for a graph.
static const char *other_format(const GString *contents) {
    static const char *const formats[][2] = {
        {"\x89HDF", "an HDF5 file; load it in Keras and export it"},
        {"PK\x03\x04", "a zip archive; if it is a .keras model, load it in Keras and export it"},
        {"\x93NUMPY", "a NumPy array; give it with --feed"},
        {"\x1f\x8b", "compressed with gzip; unpack it first"},
        {"version https://git-lfs", "a Git LFS pointer; fetch the model with `git lfs pull`"},
        {"\x08\x01\x12", "part of a SavedModel"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        if (g_str_has_prefix(contents->str, formats[i][0]))
            return formats[i][1];
    return NULL;
}

static const GraphDef *read_graph(Arena *arena, const char *path, Error *error) {
    g_autoptr(GString) contents = g_string_new("");
    if (!read_file(path, contents, error))
        return NULL;
    const GraphDef *def = protobuf_unpack(arena, &tensorflow__graph_def__descriptor, contents->str,
                                          contents->len, error);
    if (def && def->n_node > 0)
        return def;
    if (contents->len == 0)
        error_set(error, ERROR_DAMAGED, "the file is empty");
    else if (other_format(contents))
        error_set(error, ERROR_DAMAGED, "it is not a GraphDef, but %s", other_format(contents));
    else if (def)
        error_set(error, ERROR_DAMAGED, "it is not a GraphDef, or it has no nodes");
    else
        error_add_context(error, "it is not a GraphDef, or it is truncated or damaged");
    return NULL;
}

Model *model_from_graph(Arena *arena, const GraphDef *def, Error *error) {
    Model *model = ARENA_NEW(arena, Model);
    model->arena = arena;
    model->producer = def->versions ? def->versions->producer : 0;
    model->library = library_index(arena, def);
    if (graph_index(arena, def, model->library, &model->graph, error))
        return model;
    arena_free(arena);
    return NULL;
}

Model *model_read(const char *path, Error *error) {
    g_autoptr(Arena) arena = arena_create();
    const GraphDef *def = read_graph(arena, path, error);
    Model *model = def ? model_from_graph(g_steal_pointer(&arena), def, error) : NULL;
    if (!model)
        error_add_context(error, "%s", path);
    return model;
}

void model_free(Model *model) {
    if (model)
        arena_free(model->arena);
}
