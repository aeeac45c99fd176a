// LevelDB's table format, in which a checkpoint keeps its index: blocks of entries in the order of
// their keys, a block that lists those, and a footer that points to it.
#pragma once

#include "common/tensor/strings.h"

typedef struct {
    Bytes key;
    Bytes value;
} TableEntry;

typedef LIST(TableEntry) SortedTable;

// Checks every block's checksum. The keys belong to `arena`, and the values borrow from `file`.
bool sorted_table_parse(Arena *arena, Bytes file, SortedTable *table, Error *error);

const TableEntry *sorted_table_find(const SortedTable *table, Bytes key); // NULL if there is none

// The file for entries whose keys ascend.
GString *sorted_table_format(const SortedTable *table);
