#include "common/formats/sorted_table.h"
#include "tests/fuzz/target.h"

void fuzz(Bytes input, Arena *arena, Error *error) {
    SortedTable table = {0};
    if (sorted_table_parse(arena, input, &table, error))
        sorted_table_find(&table, text_bytes("key"));
}
