// Lookup tables. A table is two variables: its keys in ascending order, and their values. So a
// lookup is a binary search, which the workers do for integers and the host for strings.
#pragma once

#include "master/ops/host.h"
#include "master/ops/state.h"

typedef struct {
    Resource *variable;
    DType dtype;    // DTYPE_NONE for strings
    Dims row_shape; // of one key, or one value
} TableColumn;

typedef struct {
    const char *name;
    bool is_mutable;
    TableColumn keys;
    TableColumn values;
} LookupTable;

// Keys or values on the host. The elements of strings are Bytes.
typedef struct {
    char *data;
    int64_t count;
} Rows;

typedef struct {
    Rows keys;
    Rows values;
} Entries;

// After a failure these give no rows.
Rows rows_create(Op *op, const TableColumn *column, int64_t count);
Rows rows_of(Op *op, const TableColumn *column, Edge edge);
void *row_at(const TableColumn *column, Rows rows, int64_t row);

// As a tensor or as strings. Fails if the table needs an initialiser that has not run.
Edge column_contents(Op *op, const LookupTable *table, const TableColumn *column);
Entries table_entries(Op *op, const LookupTable *table);

// The row of the sorted keys that equals `key`, or -1.
int64_t find_key(const LookupTable *table, Rows keys, const void *key);

// Makes these entries, in any order, the table's. Of those with one key a mutable table keeps the
// last, and any other refuses them unless they agree.
void table_replace(Op *op, const LookupTable *table, Entries entries);
void table_insert(Op *op, const LookupTable *table, Entries entries);
void table_remove(Op *op, const LookupTable *table, Rows keys);
