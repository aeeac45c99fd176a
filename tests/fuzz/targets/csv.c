// The first byte chooses the dtypes, and the rest of its line lists the columns. The file follows.
#include "common/formats/csv/csv.h"
#include "tests/fuzz/target.h"

#include <string.h>

void fuzz(Bytes input, Arena *arena, Error *error) {
    const char *end = memchr(input.data, '\n', input.length);
    if (!end || end == input.data)
        return;
    const char *columns = bytes_copy(arena, input.data + 1, (size_t)(end - input.data - 1)).data;
    unsigned choice = (unsigned char)input.data[0];
    CsvSelection selections[] = {{*columns ? columns : NULL, choice % DTYPE_COUNT},
                                 {"#1", DTYPE_NONE}};
    CsvRequest request = {selections, choice & 64 ? 2 : 1, choice & 128 ? "nan" : NULL};
    Bytes text = {end + 1, input.length - (size_t)(end + 1 - input.data)};
    g_autoptr(CsvReader) reader = csv_open(fuzz_file(arena, "x.csv", text), &request, error);
    for (RowBlock block; reader && csv_read(reader, &block, error) && block.arena;)
        arena_free(block.arena);
}
