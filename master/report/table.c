#include "master/report/table.h"

enum {
    MAX_COLUMNS = 10,
    // A longer cell shifts its own row rather than every row.
    WIDEST_COLUMN = 48,
    GAP = 2,
};

char *printable(const char *text) {
    GString *out = g_string_new("");
    while (*text) {
        gunichar character = g_utf8_get_char_validated(text, -1);
        if (g_unichar_validate(character) && !g_unichar_iscntrl(character)) {
            g_string_append_unichar(out, character);
            text = g_utf8_next_char(text);
        } else {
            g_string_append_printf(out, "\\x%02x", (unsigned char)*text++);
        }
    }
    return g_string_free(out, false);
}

char *bytes_text(int64_t bytes) {
    g_autofree char *text = g_format_size_full((guint64)bytes, G_FORMAT_SIZE_IEC_UNITS);
    // GLib's space is a no-break one, which a search for the text would miss.
    return g_str_to_ascii(text, "C");
}

struct Table {
    GPtrArray *rows; // of string vectors
    long widths[MAX_COLUMNS];
};

Table *table_create(void) {
    Table *table = g_new0(Table, 1);
    table->rows = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    return table;
}

void table_free(Table *table) {
    g_ptr_array_unref(table->rows);
    g_free(table);
}

void table_add(Table *table, int indent, const char *const *cells, int count) {
    g_assert(count <= MAX_COLUMNS);
    char **row = g_new0(char *, (size_t)count + 1);
    for (int i = 0; i < count; i++) {
        g_autofree char *cell = printable(cells[i] ? cells[i] : "");
        row[i] = g_strdup_printf("%*s%s", i == 0 ? GAP * indent : 0, "", cell);
        long width = g_utf8_strlen(row[i], -1);
        if (i < count - 1 && width <= WIDEST_COLUMN)
            table->widths[i] = MAX(table->widths[i], width);
    }
    g_ptr_array_add(table->rows, row);
}

void table_add_heading(Table *table, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *heading = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (table->rows->len > 0)
        TABLE_ROW(table, 0, "");
    TABLE_ROW(table, 0, heading);
}

char *table_text(const Table *table) {
    GString *text = g_string_new("");
    for (guint i = 0; i < table->rows->len; i++) {
        char **row = table->rows->pdata[i];
        for (int column = 0; row[column]; column++) {
            long padding = MAX(table->widths[column] - g_utf8_strlen(row[column], -1), 0) + GAP;
            g_string_append_printf(text, "%s%*s", row[column], (int)padding, "");
        }
        while (text->len > 0 && text->str[text->len - 1] == ' ')
            g_string_truncate(text, text->len - 1);
        g_string_append_c(text, '\n');
    }
    return g_string_free(text, false);
}
