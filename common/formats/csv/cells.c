#include "common/formats/csv/cells.h"

#include "common/formats/csv/numerals.h"

#include <csv.h>
#include <string.h>

void append_text_cell(GString *line, Bytes cell) {
    bool is_formula =
        cell.length > 0 && cell.data[0] && strchr("=+-@\t\r", cell.data[0]) && !is_numeral(cell);
    bool is_plain = cell.length > 0 && !g_ascii_isspace(cell.data[0]) &&
                    !g_ascii_isspace(cell.data[cell.length - 1]);
    for (size_t i = 0; i < cell.length && is_plain; i++)
        is_plain = !strchr(",;\t\"\r\n", cell.data[i]);
    size_t start = line->len;
    if (is_plain) {
        g_string_append_len(line, cell.data, (gssize)cell.length);
    } else {
        size_t room = 2 * cell.length + 2;
        g_string_set_size(line, start + room);
        g_string_truncate(line, start + csv_write(line->str + start, room,
                                                  cell.length ? cell.data : "", cell.length));
    }
    if (is_formula)
        g_string_insert_c(line, (gssize)(start + !is_plain), '\'');
}
