// The files in the user's cache: a compiled kernel, and the rates that were measured.
#include "common/formats/whole_file.h"
#include "master/partition/rates.h"
#include "tests/fuzz/target.h"
#include "worker/codegen/object_files.h"

#include <string.h>

void fuzz(Bytes input, Arena *arena, Error *error) {
    const char *path = fuzz_file(arena, "shoal/kernels/0000", input);
    g_autoptr(GBytes) object = object_file_read((XXH128_hash_t){0});
    // The search does find seals, by watching comparisons. They must be the right ones.
    if (object) {
        object_file_write((XXH128_hash_t){0}, object);
        g_autoptr(GString) written = read_whole_file(path, error);
        if (!written || written->len != input.length ||
            memcmp(written->str, input.data, input.length) != 0)
            g_error("a kernel with a wrong seal would have been run");
    }
    rates_parse(bytes_copy(arena, input.data, input.length).data, &(Rates){0}, error);
}
