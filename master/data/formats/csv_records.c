#include "master/data/formats/csv_records.h"

#include "common/formats/csv/cutter.h"
#include "common/formats/csv/decimals.h"
#include "master/ops/numerals.h"

#include <inttypes.h>

enum {
    QUOTED_BYTES = 100, // of a field, in a message
};

void csv_format_complete(Op *op, CsvFormat *format, Bytes delimiter, Arena *arena) {
    op_require(op, delimiter.length == 1, "'field_delim' must be one byte");
    format->delimiter = delimiter.data[0];
    format->missing = bytes_copy(arena, format->missing.data, format->missing.length);
    Integers *fields = &format->fields;
    fields->at = arena_copy(arena, fields->at, sizeof *fields->at * (size_t)fields->count);
    for (int i = 0; i < fields->count; i++)
        op_require(op, fields->at[i] > (i > 0 ? fields->at[i - 1] : -1),
                   "the chosen columns must ascend, from 0");
    format->defaults = object_leave(arena, run_of_edges(op, op_named_edges(op, "record_defaults")));
    Columns defaults = format->defaults->columns;
    op_require(op, format->excludes || fields->count == 0 || fields->count == defaults.count,
               "it has %d defaults for %d columns", defaults.count, fields->count);
    for (int i = 0; i < defaults.count; i++) {
        const Column *each = &defaults.at[i];
        op_require(
            op,
            each->shape.rank <= 1 && dims_product(each->shape) <= 1 &&
                (column_holds_strings(each) || (each->dtype && dtype_is(each->dtype, KIND_REAL))),
            "default %d is %s, and must be at most one number or string", i,
            column_text(each).text);
    }
}

bool csv_allocate(const CsvFormat *format, Run *run, int64_t count, Error *error) {
    for (int i = 0; i < format->defaults->columns.count; i++) {
        Column column = {format->defaults->columns.at[i].dtype};
        if (!column_allocate(run->object.arena, &column, count, error))
            return false;
        run_add(run, column);
    }
    return true;
}

struct CsvParser {
    const CsvFormat *format;
    CellCutter cutter;

    // The present record.
    Run *run;
    int64_t element;
    int64_t field;
    int listed; // of the format's fields, so far
    int results;
    Error *error;
    bool failed;
};

static bool read_number(Bytes text, DType dtype, void *cell) {
    // An unsigned number may not be written as -0.
    return (dtype != DTYPE_U8 && decimal_read_padded(text, '.', dtype, cell)) ||
           parse_numerals(&text, 1, dtype, cell) == 1;
}

static bool store(CsvParser *parser, Bytes text, int result) {
    const Column *fallback = &parser->format->defaults->columns.at[result];
    size_t bytes = column_cell_bytes(fallback);
    char *cell = (char *)parser->run->columns.at[result].cells + (size_t)parser->element * bytes;
    Bytes missing = parser->format->missing;
    bool is_missing =
        text.length == 0 || (text.length == missing.length && bytes_compare(text, missing) == 0);
    if (is_missing && dims_product(fallback->shape) == 0)
        return FAIL(parser->error, ERROR_INVALID, "field %" PRId64 " is required, but is missing",
                    parser->field);
    if (!fallback->dtype) {
        text = is_missing ? *(const Bytes *)fallback->cells : text;
        *(Bytes *)cell = bytes_copy(parser->run->object.arena, text.data, text.length);
    } else if (is_missing) {
        memcpy(cell, fallback->cells, bytes);
    } else if (!read_number(text, fallback->dtype, cell)) {
        g_autofree char *shown =
            g_utf8_make_valid(text.data, (gssize)MIN(text.length, QUOTED_BYTES));
        return FAIL(parser->error, ERROR_INVALID, "field %" PRId64 " is not a valid %s: '%s'",
                    parser->field, dtype_name(fallback->dtype), shown);
    }
    return true;
}

static void take_field(void *data, size_t length, void *context) {
    CsvParser *parser = context;
    const CsvFormat *format = parser->format;
    bool is_listed =
        parser->listed < format->fields.count && format->fields.at[parser->listed] == parser->field;
    parser->listed += is_listed;
    if (format->fields.count == 0 || is_listed != format->excludes) {
        if (!parser->failed && parser->results < format->defaults->columns.count)
            parser->failed = !store(parser, (Bytes){data, length}, parser->results);
        parser->results++;
    }
    parser->field++;
}

CsvParser *csv_parser_create(const CsvFormat *format) {
    CsvParser *parser = g_new(CsvParser, 1);
    *parser = (CsvParser){format};
    cutter_init(&parser->cutter, format->delimiter,
                format->has_quotes ? DIALECT_RECORD : DIALECT_UNQUOTED_RECORD,
                (CellVisitor){take_field, NULL, parser});
    return parser;
}

void csv_parser_free(CsvParser *parser) {
    cutter_clear(&parser->cutter);
    g_free(parser);
}

bool csv_parse_record(CsvParser *parser, Bytes record, Run *run, int64_t element, Error *error) {
    parser->run = run;
    parser->element = element;
    parser->error = error;
    parser->field = parser->listed = parser->results = 0;
    parser->failed = false;
    if (!cutter_finish(&parser->cutter, record))
        return FAIL(error, ERROR_INVALID,
                    "field %" PRId64 " has a stray quote, or one that is not closed",
                    parser->field);
    int wanted = parser->format->defaults->columns.count;
    if (parser->results != wanted)
        return FAIL(error, ERROR_INVALID, "it has %d fields, where %d are expected%s",
                    parser->results, wanted,
                    record.length == 0   ? "; it is a blank line"
                    : parser->field == 1 ? "; is 'field_delim' right?"
                                         : "");
    return !parser->failed;
}
