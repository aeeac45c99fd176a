// The first byte chooses the dtypes, and the rest of its line lists the columns.
#include "common/formats/csv/convert.h"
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
    Heading heading;
    if (!heading_read(arena, text, &request, &heading, error))
        return;
    text = (Bytes){text.data + heading.data_offset, text.length - heading.data_offset};
    convert_rows(text, true, &heading, &request, &(RowBlock){arena}, &(int64_t){0}, error);
}
