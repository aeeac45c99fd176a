// The files in the user's cache: a compiled kernel, and the rates that were measured.
#include "master/partition/rates.h"
#include "tests/fuzz/target.h"
#include "worker/codegen/object_files.h"

void fuzz(Bytes input, Arena *arena, Error *error) {
    fuzz_file(arena, "shoal/kernels/0000", input);
    g_autoptr(GBytes) object = object_file_read((XXH128_hash_t){0});
    if (object)
        g_error("a kernel with no seal would have been run");
    rates_parse(bytes_copy(arena, input.data, input.length).data, &(Rates){0}, error);
}
