// Text for a terminal.
#pragma once

#include "common/base/error.h"

#include <glib.h>
#include <stdint.h>

// A copy in which control characters and bytes that are not UTF-8 are escapes, so that a name from
// a file cannot drive the terminal. Release with g_free.
char *printable(const char *text);

// "512 bytes" or "1.5 MiB". Release with g_free.
char *bytes_text(int64_t bytes);

// Rows whose cells line up in columns.
typedef struct Table Table;

Table *table_create(void);
void table_free(Table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

// The cells are copied. A NULL one is empty. A row's last cell may run over the columns after it.
void table_add(Table *table, int indent, const char *const *cells, int count);
#define TABLE_ROW(table, indent, ...)                                                              \
    table_add((table), (indent), (const char *[]){__VA_ARGS__},                                    \
              sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))

// A line by itself, after an empty one unless it is the first.
void table_add_heading(Table *table, const char *format, ...) PRINTF_LIKE(2);

// Release with g_free.
char *table_text(const Table *table);
