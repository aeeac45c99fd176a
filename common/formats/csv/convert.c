#include "common/formats/csv/convert.h"

#include "common/base/memory.h"
#include "common/formats/csv/decimals.h"

#include <stdlib.h>
#include <string.h>

// Where a column's cells go. Several selections may have one column.
typedef struct Destination Destination;
struct Destination {
    DType dtype;
    int adjacent; // columns, from this one on, whose cells go side by side and nowhere else
    char *first;
    int64_t stride;
    Destination *next;
};

typedef struct {
    Bytes text;
    const Heading *heading;
    const CsvRequest *request;
    RowBlock *block;
    int64_t capacity;
    Destination **destinations; // by column
    Error *error;
    Scanner scanner;
    const char *failed_at; // in the text

    // If any selection is of strings.
    char *next_string; // in room for the whole text
    bool is_utf8;      // the whole text

    // The rows that begin with the word Total, and the latest of them.
    int64_t totals;
    int64_t total_row;
    const char *total_at;

    // Of the row under way. A failure waits for its end, since a blank row is no mistake.
    int cells;
    int filled_cells; // up to the last that is not empty
    bool failed;
} Converter;

// GLib goes byte by byte, so it gets only the runs of NULs and of bytes beyond ASCII.
static bool is_utf8(Bytes text) {
    for (size_t at = 0; at < text.length; at++) {
        for (Lanes lanes; at + sizeof lanes < text.length; at += sizeof lanes) {
            memcpy(&lanes, text.data + at, sizeof lanes);
            uint64_t unusual = lane_bits((Lanes)(lanes <= 0));
            if (unusual) {
                at += (size_t)__builtin_ctzll(unusual);
                break;
            }
        }
        size_t start = at;
        while (at < text.length && (signed char)text.data[at] <= 0)
            at++;
        if (!g_utf8_validate_len(text.data + start, at - start, NULL))
            return false;
    }
    return true;
}

static bool store_missing(const char *empty, DType dtype, void *element, Error *error) {
    if (!empty)
        return FAIL(error, ERROR_INVALID, "the cell has no value; --empty gives such cells one");
    return numeral_read(text_bytes(empty), MARK_POINT, dtype, element, error) ||
           FAIL_IN(error, "the cell has no value, and --empty");
}

static void *element_of(const Converter *converter, const Destination *to) {
    return to->first + converter->block->rows * to->stride;
}

static bool store_cell(Converter *converter, const Destination *to, Bytes cell) {
    Error *error = converter->error;
    for (Bytes copy = {NULL}; to; to = to->next) {
        void *element = element_of(converter, to);
        if (to->dtype != DTYPE_NONE) {
            if (!(is_missing(cell)
                      ? store_missing(converter->request->empty, to->dtype, element, error)
                      : numeral_read(cell, converter->heading->mark, to->dtype, element, error)))
                return false;
            continue;
        }
        if (!converter->is_utf8 && !is_utf8(cell))
            return FAIL(error, ERROR_INVALID, "the text is not UTF-8; save the file as UTF-8");
        if (!copy.data) {
            copy = (Bytes){converter->next_string, cell.length};
            converter->next_string += bytes_put(converter->next_string, cell);
        }
        *(Bytes *)element = copy;
    }
    return true;
}

// The last byte of the latest cells.
static const char *scanned_to(const Converter *converter) {
    return converter->text.data + converter->scanner.offset - 1;
}

static void blame_cell(Converter *converter, int column, Bytes cell) {
    bool is_in_text =
        (uintptr_t)cell.data - (uintptr_t)converter->text.data < converter->text.length;
    Cells names = converter->heading->names;
    converter->failed = true;
    converter->failed_at = is_in_text ? cell.data : scanned_to(converter);
    if (column < names.count)
        error_add_context(converter->error, "column %d ('%.60s')", column + 1,
                          names.at[column].data);
    else
        error_add_context(converter->error, "column %d", column + 1);
}

static void note_total(Converter *converter, Bytes cell) {
    if ((cell.data[0] | ('a' - 'A')) < 'g' ||
        (!cell_is(cell, "total") && !cell_is(cell, "totals") && !cell_is(cell, "grand total")))
        return;
    converter->totals++;
    converter->total_row = converter->block->rows;
    converter->total_at = scanned_to(converter);
}

// A spreadsheet's sums would pass for one more row of numbers.
static bool ends_with_totals(const Converter *converter) {
    bool has_numbers = false;
    for (int i = 0; i < converter->request->count; i++)
        has_numbers |= converter->request->selections[i].dtype != DTYPE_NONE;
    return has_numbers && converter->totals == 1 &&
           converter->total_row == converter->block->rows - 1;
}

static void count_cells(Converter *converter, const Bytes *cells, int count) {
    int first = 0, end = count;
    while (end > 0 && cells[end - 1].length == 0)
        end--;
    if (end > 0 && converter->filled_cells == 0) {
        while (cells[first].length == 0)
            first++;
        note_total(converter, cells[first]);
    }
    converter->filled_cells = end > 0 ? converter->cells + end : converter->filled_cells;
    converter->cells += count;
}

static void take_cells(Converter *converter, const Bytes *cells, int count) {
    int first = converter->cells, wanted = MIN(count, converter->heading->width - first);
    char point = converter->heading->mark == MARK_COMMA ? ',' : '.';
    for (int i = 0; i < wanted && !converter->failed;) {
        const Destination *to = converter->destinations[first + i];
        int read = 0;
        if (to && to->adjacent > 0)
            read = decimals_read(cells + i, MIN(to->adjacent, wanted - i), converter->text, point,
                                 to->dtype, element_of(converter, to));
        if (read == 0 && to && !store_cell(converter, to, cells[i]))
            blame_cell(converter, first + i, cells[i]);
        i += MAX(read, 1);
    }
    count_cells(converter, cells, count);
}

static bool end_row(Converter *converter) {
    int width = converter->heading->width;
    bool is_blank = converter->filled_cells == 0 && (converter->cells > 1 || width > 1);
    if (!is_blank && (converter->cells < width || converter->filled_cells > width)) {
        converter->failed_at = scanned_to(converter);
        converter->failed =
            !FAIL(converter->error, ERROR_INVALID,
                  "the row has %d cells, but the table has %d columns", converter->cells, width);
    }
    converter->failed &= !is_blank;
    converter->block->rows += !is_blank && !converter->failed;
    converter->cells = converter->filled_cells = 0;
    return !converter->failed;
}

static bool take_rows(Converter *converter, bool ends_file) {
    Scanner *scanner = &converter->scanner;
    scanner_start(scanner, converter->text);
    Bytes cells[CELLS_AT_ONCE];
    for (int count; (count = scanner_next(scanner, cells, CELLS_AT_ONCE)) > 0;) {
        if (scanner->misquoted) {
            converter->failed_at = scanner->misquoted;
            return FAIL(converter->error, ERROR_INVALID,
                        "a quoted cell does not end with its quote; a quote inside one is doubled");
        }
        take_cells(converter, cells, count);
        if (scanner->ends_row && !end_row(converter))
            return false;
    }
    converter->failed_at = converter->total_at;
    return !ends_file || !ends_with_totals(converter) ||
           FAIL(converter->error, ERROR_INVALID,
                "the last row looks like totals; delete it, or move it up if it is data");
}

// Room for one more than there can be, since a row is stored before it is judged.
static int64_t most_rows(Bytes text, int64_t lines, const Heading *heading) {
    char other = heading->punctuation.line_end == '\n' ? '\r' : '\n';
    int64_t ends = lines + (memchr(text.data, other, text.length) ? count_bytes(text, other) : 0);
    return MIN(ends, (int64_t)text.length / heading->width) + 2;
}

// Not cleared, so what is never used takes no memory.
static char *make_room(const Converter *converter, int64_t bytes) {
    char *room = memory_allocate(bytes, converter->error);
    arena_adopt(converter->block->arena, room, free);
    return room;
}

static bool add_destinations(Converter *converter, int selection) {
    DType dtype = converter->request->selections[selection].dtype;
    Columns columns = converter->heading->columns[selection];
    int64_t bytes = dtype == DTYPE_NONE ? (int64_t)sizeof(Bytes) : dtype_bytes(dtype);
    char *room = make_room(converter, converter->capacity * columns.count * bytes);
    converter->block->data[selection] = room;
    for (int i = 0; room && i < columns.count; i++) {
        Destination **first = &converter->destinations[columns.at[i]];
        Destination to = {dtype, 0, room + i * bytes, columns.count * bytes, *first};
        *first = arena_copy(converter->block->arena, &to, sizeof to);
    }
    if (!room || dtype != DTYPE_NONE || converter->next_string)
        return room != NULL;
    converter->is_utf8 = is_utf8(converter->text);
    return (converter->next_string = make_room(converter, (int64_t)converter->text.length)) != NULL;
}

static void count_adjacent(Destination **destinations, int width) {
    const Destination *after = NULL;
    for (int column = width; column-- > 0; after = destinations[column]) {
        Destination *to = destinations[column];
        if (!to || to->next || to->dtype == DTYPE_NONE)
            continue;
        bool adjoins = after && after->first == to->first + dtype_bytes(to->dtype);
        to->adjacent = 1 + (adjoins ? after->adjacent : 0);
    }
}

bool convert_rows(Bytes text, bool ends_file, const Heading *heading, const CsvRequest *request,
                  RowBlock *block, int64_t *lines, Error *error) {
    char line_end = heading->punctuation.line_end;
    int64_t all_lines = count_bytes(text, line_end);
    Converter converter = {text,
                           heading,
                           request,
                           block,
                           most_rows(text, all_lines, heading),
                           ARENA_ARRAY(block->arena, Destination *, heading->width),
                           error};
    block->data = ARENA_ARRAY(block->arena, void *, request->count);
    *lines = 0;
    for (int i = 0; i < request->count; i++)
        if (!add_destinations(&converter, i))
            return false;
    count_adjacent(converter.destinations, heading->width);
    scanner_init(&converter.scanner, heading->punctuation, DIALECT_TABLE);
    bool ok = take_rows(&converter, ends_file);
    scanner_clear(&converter.scanner);
    *lines =
        ok ? all_lines
           : count_bytes((Bytes){text.data, (size_t)(converter.failed_at - text.data)}, line_end);
    return ok;
}
