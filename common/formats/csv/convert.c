#include "common/formats/csv/convert.h"

#include "common/base/memory.h"
#include "common/formats/csv/cutter.h"
#include "common/formats/csv/decimals.h"

#include <stdlib.h>
#include <string.h>

// Where a column's cells go. Several selections may have one column.
typedef struct Destination Destination;
struct Destination {
    DType dtype;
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
    Destination *destinations; // for each column, and one for all beyond; zeros for nowhere
    int width;
    Error *error;
    char point;
    int64_t earlier_cells; // of the rows that have ended
    bool stopped;          // by one that failed; libcsv goes on, but is not heeded

    // The fault lies so many lines above the end of so many cells.
    int64_t cells_to_fault;
    int64_t lines_above;

    // If any selection is of strings.
    char *next_string; // in room for the whole text
    bool is_utf8;      // the whole text

    // The rows that begin with the word Total, and the latest of them.
    int64_t totals;
    int64_t total_row;
    int64_t cells_to_total;

    // Of the row under way. A failure waits for its end, since a blank row is no mistake.
    int cells;
    int filled_cells; // up to the last that is not empty
    bool failed;
} Converter;

// GLib goes byte by byte, so it gets only the runs of NULs and of bytes beyond ASCII.
static bool is_utf8(Bytes text) {
    for (size_t at = 0; at < text.length; at++) {
        for (uint64_t word; at + sizeof word < text.length; at += sizeof word) {
            memcpy(&word, text.data + at, sizeof word);
            word = GUINT64_FROM_LE(word);
            uint64_t unusual = (word | (word - 0x0101010101010101)) & 0x8080808080808080;
            if (unusual) {
                at += (size_t)__builtin_ctzll(unusual) / CHAR_BIT;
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

static void blame_cell(Converter *converter, Bytes cell) {
    int column = converter->cells - 1;
    Cells names = converter->heading->names;
    converter->failed = true;
    converter->cells_to_fault = converter->earlier_cells + converter->cells;
    converter->lines_above = count_bytes(cell, converter->heading->punctuation.line_end);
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
    converter->cells_to_total = converter->earlier_cells + converter->cells;
}

// A spreadsheet's sums would pass for one more row of numbers.
static bool ends_with_totals(const Converter *converter) {
    bool has_numbers = false;
    for (int i = 0; i < converter->request->count; i++)
        has_numbers |= converter->request->selections[i].dtype != DTYPE_NONE;
    return has_numbers && converter->totals == 1 &&
           converter->total_row == converter->block->rows - 1;
}

G_GNUC_NO_INLINE static void take_any_cell(Converter *converter, const Destination *to,
                                           Bytes cell) {
    if (cell.length > 0) {
        if (converter->filled_cells == 0)
            note_total(converter, cell);
        converter->filled_cells = converter->cells;
    }
    if (to->first && !converter->failed && !store_cell(converter, to, cell))
        blame_cell(converter, cell);
}

// Most cells are plain numerals with one destination, and need no more than this.
static void take_cell(void *data, size_t length, void *context) {
    Converter *converter = context;
    Bytes cell = {data, length};
    int column = converter->cells++;
    const Destination *to = &converter->destinations[MIN(column, converter->width)];
    if (!to->next && to->dtype != DTYPE_NONE &&
        decimal_read_padded(cell, converter->point, to->dtype, element_of(converter, to)))
        converter->filled_cells = column + 1;
    else
        take_any_cell(converter, to, cell);
}

static void end_row(int terminator G_GNUC_UNUSED, void *context) {
    Converter *converter = context;
    int width = converter->width, cells = converter->cells;
    int filled_cells = converter->filled_cells;
    converter->earlier_cells += cells;
    converter->cells = converter->filled_cells = 0;
    if (converter->stopped)
        return;
    bool is_blank = filled_cells == 0 && (cells > 1 || width > 1);
    if (!is_blank && (cells < width || filled_cells > width)) {
        converter->cells_to_fault = converter->earlier_cells;
        converter->lines_above = 0;
        converter->failed =
            !FAIL(converter->error, ERROR_INVALID,
                  "the row has %d cells, but the table has %d columns", cells, width);
    }
    converter->stopped = converter->failed &= !is_blank;
    converter->block->rows += !is_blank && !converter->failed;
}

static int64_t count_lines(const Converter *converter, size_t length) {
    return count_bytes((Bytes){converter->text.data, length},
                       converter->heading->punctuation.line_end);
}

// On failure it counts the lines before the one at fault.
static bool take_rows(Converter *converter, bool ends_file, int64_t *lines) {
    Bytes text = converter->text;
    char delimiter = converter->heading->punctuation.delimiter;
    g_auto(CellCutter) cutter;
    cutter_init(&cutter, delimiter, DIALECT_TABLE, (CellVisitor){take_cell, end_row, converter});
    bool is_cut = cutter_finish(&cutter, text);
    if (converter->stopped) {
        size_t end = find_end_of_cells(text, delimiter, converter->cells_to_fault);
        *lines = count_lines(converter, end) - converter->lines_above;
        return false;
    }
    if (!is_cut) {
        size_t end =
            find_end_of_cells(text, delimiter, converter->earlier_cells + converter->cells);
        const char *quote = memchr(text.data + end, '"', text.length - end);
        *lines = count_lines(converter, (size_t)(quote - text.data));
        return FAIL(converter->error, ERROR_INVALID,
                    "a quoted cell does not end with its quote; a quote inside one is doubled");
    }
    if (!ends_file || !ends_with_totals(converter))
        return true;
    *lines = count_lines(converter, find_end_of_cells(text, delimiter, converter->cells_to_total));
    return FAIL(converter->error, ERROR_INVALID,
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
        Destination *to = &converter->destinations[columns.at[i]];
        Destination *next = to->first ? arena_copy(converter->block->arena, to, sizeof *to) : NULL;
        *to = (Destination){dtype, room + i * bytes, columns.count * bytes, next};
    }
    if (!room || dtype != DTYPE_NONE || converter->next_string)
        return room != NULL;
    converter->is_utf8 = is_utf8(converter->text);
    return (converter->next_string = make_room(converter, (int64_t)converter->text.length)) != NULL;
}

bool convert_rows(Bytes text, bool ends_file, const Heading *heading, const CsvRequest *request,
                  RowBlock *block, int64_t *lines, Error *error) {
    int64_t all_lines = count_bytes(text, heading->punctuation.line_end);
    Converter converter = {text,
                           heading,
                           request,
                           block,
                           most_rows(text, all_lines, heading),
                           ARENA_ARRAY(block->arena, Destination, heading->width + 1),
                           heading->width,
                           error,
                           heading->mark == MARK_COMMA ? ',' : '.'};
    block->data = ARENA_ARRAY(block->arena, void *, request->count);
    *lines = 0;
    for (int i = 0; i < request->count; i++)
        if (!add_destinations(&converter, i))
            return false;
    *lines = all_lines;
    const char *strings = converter.next_string;
    bool ok = take_rows(&converter, ends_file, lines);
    block->is_mostly_text = strings && (size_t)(converter.next_string - strings) > text.length / 2;
    return ok;
}
