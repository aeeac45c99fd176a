#include "master/ops/lookup_table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static size_t row_bytes(const TableColumn *column) {
    size_t element = column->dtype ? (size_t)dtype_bytes(column->dtype) : sizeof(Bytes);
    return element * (size_t)dims_product(column->row_shape);
}

void *row_at(const TableColumn *column, Rows rows, int64_t row) {
    return rows.data + (size_t)row * row_bytes(column);
}

Rows rows_create(Op *op, const TableColumn *column, int64_t count) {
    Tensor *memory = op_new_tensor(op, DTYPE_U8, DIMS(count, (int64_t)row_bytes(column)));
    return memory ? (Rows){memory->data, count} : (Rows){0};
}

Rows rows_of(Op *op, const TableColumn *column, Edge edge) {
    bool fits = column->dtype ? edge.kind == EDGE_TENSOR && dtype_of(edge.tensor) == column->dtype
                              : holds_strings(edge);
    if (!op_require(op, fits, "the table holds %s, not %s",
                    column->dtype ? dtype_name(column->dtype) : "strings", edge_text(edge).text))
        return (Rows){0};
    const Strings *strings = column->dtype ? NULL : edge_strings(op->b, edge);
    const Tensor *tensor = strings ? NULL : host_tensor(op->b, edge.tensor, "a table's contents");
    int64_t each = dims_product(column->row_shape);
    if (strings && !op->b->failed)
        return (Rows){(char *)strings->at, strings_count(strings) / each};
    return tensor ? (Rows){tensor->data, tensor_count(tensor) / each} : (Rows){0};
}

static Edge edge_of_rows(Op *op, const TableColumn *column, Rows rows) {
    Dims shape = dims_join(DIMS(rows.count), column->row_shape);
    HostValue value = {0};
    if (column->dtype)
        value.tensor =
            arena_copy(op->arena, &(Tensor){{column->dtype, shape}, rows.data}, sizeof(Tensor));
    else
        value.strings =
            arena_copy(op->arena, &(Strings){shape, (Bytes *)rows.data}, sizeof(Strings));
    return host_value_edge(op->b->program, column->variable->name, value);
}

Edge column_contents(Op *op, const LookupTable *table, const TableColumn *column) {
    Edge contents = column->variable->contents;
    if (contents.kind == EDGE_TENSOR)
        return tensor_edge(build_unsized(op->b, contents.tensor));
    if (contents.kind == EDGE_STRINGS)
        return contents;
    if (!table->is_mutable)
        build_failure(op->b, ERROR_PRECONDITION,
                      "table '%.200s' is uninitialised; run its initialiser first, for instance "
                      "with --init",
                      table->name);
    return edge_of_rows(op, column, rows_create(op, column, 0));
}

Entries table_entries(Op *op, const LookupTable *table) {
    Entries entries = {rows_of(op, &table->keys, column_contents(op, table, &table->keys)),
                       rows_of(op, &table->values, column_contents(op, table, &table->values))};
    bool paired = op_require(op, entries.keys.count == entries.values.count,
                             "the table's keys and values do not match");
    return paired ? entries : (Entries){0};
}

// Keys are strings or signed integers. Values need only be told apart.
static int compare_rows(const TableColumn *column, const void *a, const void *b) {
    if (!column->dtype)
        return bytes_compare(*(const Bytes *)a, *(const Bytes *)b);
    if (!dtype_is(column->dtype, KIND_SIGNED))
        return memcmp(a, b, row_bytes(column));
    int64_t left = scalar_load(column->dtype, a).integer;
    int64_t right = scalar_load(column->dtype, b).integer;
    return (left > right) - (left < right);
}

int64_t find_key(const LookupTable *table, Rows keys, const void *key) {
    for (int64_t low = 0, high = keys.count; low < high;) {
        int64_t middle = low + (high - low) / 2;
        int order = compare_rows(&table->keys, key, row_at(&table->keys, keys, middle));
        if (order == 0)
            return middle;
        *(order < 0 ? &high : &low) = middle + (order > 0);
    }
    return -1;
}

typedef struct {
    const TableColumn *column;
    Rows rows;
} Sorting;

static int compare_positions(const void *a, const void *b, void *context) {
    const Sorting *sorting = context;
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    int order = compare_rows(sorting->column, row_at(sorting->column, sorting->rows, left),
                             row_at(sorting->column, sorting->rows, right));
    return order != 0 ? order : (left > right) - (left < right);
}

static Entries entries_with_room(Op *op, const LookupTable *table, int64_t room) {
    return (Entries){{rows_create(op, &table->keys, room).data},
                     {rows_create(op, &table->values, room).data}};
}

static void append_entry(const LookupTable *table, Entries *to, Entries from, int64_t row) {
    memcpy(row_at(&table->keys, to->keys, to->keys.count++), row_at(&table->keys, from.keys, row),
           row_bytes(&table->keys));
    memcpy(row_at(&table->values, to->values, to->values.count++),
           row_at(&table->values, from.values, row), row_bytes(&table->values));
}

static bool same_at(const TableColumn *column, Rows rows, const int64_t *pair) {
    return compare_rows(column, row_at(column, rows, pair[0]), row_at(column, rows, pair[1])) == 0;
}

static void refuse_repeat(Op *op, const LookupTable *table, const void *key) {
    const Bytes *text = table->keys.dtype ? NULL : key;
    g_autofree char *name =
        text ? g_strdup_printf("'%.*s'", (int)MIN(text->length, 100), text->data)
             : g_strdup_printf("%" PRId64, scalar_load(table->keys.dtype, key).integer);
    build_failure(op->b, ERROR_PRECONDITION, "the key %s is given two different values", name);
}

static bool check_paired(Op *op, Entries entries) {
    return op_require(op, entries.keys.count == entries.values.count,
                      "there are %" PRId64 " keys, but %" PRId64 " values", entries.keys.count,
                      entries.values.count);
}

void table_replace(Op *op, const LookupTable *table, Entries entries) {
    int64_t count = entries.keys.count;
    check_paired(op, entries);
    Entries sorted = entries_with_room(op, table, count);
    Tensor *positions = op_new_tensor(op, DTYPE_I64, DIMS(count));
    if (!positions)
        return;
    int64_t *order = positions->data;
    for (int64_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, (size_t)count, sizeof *order, compare_positions,
            &(Sorting){&table->keys, entries.keys});
    for (int64_t i = 0; i < count && !op->b->failed; i++) {
        if (i + 1 == count || !same_at(&table->keys, entries.keys, order + i))
            append_entry(table, &sorted, entries, order[i]);
        else if (!table->is_mutable && !same_at(&table->values, entries.values, order + i))
            refuse_repeat(op, table, row_at(&table->keys, entries.keys, order[i]));
    }
    state_write(op->state, table->keys.variable, edge_of_rows(op, &table->keys, sorted.keys));
    state_write(op->state, table->values.variable, edge_of_rows(op, &table->values, sorted.values));
}

void table_insert(Op *op, const LookupTable *table, Entries entries) {
    Entries old = table_entries(op, table);
    Entries all = entries_with_room(op, table, old.keys.count + entries.keys.count);
    if (!check_paired(op, entries))
        return;
    for (int64_t i = 0; i < old.keys.count; i++)
        append_entry(table, &all, old, i);
    for (int64_t i = 0; i < entries.keys.count; i++)
        append_entry(table, &all, entries, i);
    table_replace(op, table, all);
}

void table_remove(Op *op, const LookupTable *table, Rows keys) {
    Entries old = table_entries(op, table), left = entries_with_room(op, table, old.keys.count);
    Tensor *marks = op_new_tensor(op, DTYPE_BOOL, DIMS(old.keys.count + 1));
    if (!marks)
        return;
    bool *removed = (bool *)marks->data + 1; // with a place for -1
    for (int64_t i = 0; i < keys.count; i++)
        removed[find_key(table, old.keys, row_at(&table->keys, keys, i))] = true;
    for (int64_t i = 0; i < old.keys.count; i++)
        if (!removed[i])
            append_entry(table, &left, old, i);
    table_replace(op, table, left);
}
