#include "tests/fuzz/target.h"

#include "common/base/data_root.h"
#include "common/formats/protobuf.h"

#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status,
                        G_GNUC_UNUSED int kind, G_GNUC_UNUSED struct FTW *place) {
    return remove(path);
}

static void remove_folder(void) {
    nftw(fuzz_folder(), remove_entry, 1, FTW_DEPTH | FTW_PHYS);
}

// g_error ends a process with SIGTRAP, for which libFuzzer would not save the input.
static void abort_instead(G_GNUC_UNUSED int number) {
    abort();
}

const char *fuzz_folder(void) {
    static char *folder;
    if (!folder) {
        g_autofree char *made = g_dir_make_tmp("shoal-fuzz-XXXXXX", NULL);
        folder = realpath(made, NULL);
        if (!folder)
            g_error("cannot make a temporary folder");
        atexit(remove_folder);
        signal(SIGTRAP, abort_instead);
        data_root_confine(folder);
        g_setenv("XDG_CACHE_HOME", folder, true);
    }
    return folder;
}

static void remove_file(void *path) {
    unlink(path);
}

const char *fuzz_file(Arena *arena, const char *name, Bytes contents) {
    char *path = arena_printf(arena, "%s/%s", fuzz_folder(), name);
    g_autofree char *folder = g_path_get_dirname(path);
    g_mkdir_with_parents(folder, S_IRWXU);
    if (!g_file_set_contents_full(path, contents.data, (gssize)contents.length,
                                  G_FILE_SET_CONTENTS_NONE, S_IRUSR | S_IWUSR, NULL))
        g_error("cannot write %s", path);
    arena_adopt(arena, path, remove_file);
    return path;
}

static bool read_field(const uint8_t **at, const uint8_t *end, Field *field) {
    uint64_t tag, length = 0;
    if (!protobuf_read_varint(at, end, &tag))
        return false;
    *field = (Field){tag >> 3, tag & 7};
    const uint8_t *next = *at;
    if (field->kind == FIELD_VARINT && protobuf_read_varint(&next, end, &length))
        length = (uint64_t)(next - *at);
    else if (field->kind == FIELD_FIXED32 || field->kind == FIELD_FIXED64)
        length = field->kind == FIELD_FIXED32 ? sizeof(uint32_t) : sizeof(uint64_t);
    else if (field->kind != FIELD_BYTES || !protobuf_read_varint(at, end, &length))
        return false;
    if (field->number == 0 || length > (uint64_t)(end - *at))
        return false;
    field->value = (Bytes){(const char *)*at, length};
    *at += length;
    return true;
}

Fields fuzz_fields(Arena *arena, Bytes message) {
    Fields fields = {0};
    const uint8_t *at = (const uint8_t *)message.data, *end = at + message.length;
    while (at < end) {
        Field field;
        if (!read_field(&at, end, &field))
            return (Fields){0};
        LIST_PUSH(arena, &fields, field);
    }
    return fields;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_folder();
    g_autoptr(Arena) arena = arena_create();
    Error error;
    fuzz((Bytes){(const char *)data, size}, arena, &error);
    return 0;
}
