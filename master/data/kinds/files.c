// Datasets that read the records of files, one file after another.
#include "common/formats/checksum.h"
#include "common/formats/csv/boundaries.h"
#include "master/data/formats/csv_records.h"
#include "master/data/formats/reader.h"
#include "master/data/kinds/kinds.h"

#include <inttypes.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

typedef struct {
    Reader *reader; // NULL between files
    int64_t file;
    int64_t number; // of the latest record or line in it, from 1
    CsvParser *parser;
} Reading;

typedef struct Files Files;

// Gives the next record, borrowed from the reader, or sets its data to NULL at the file's end.
typedef bool Cutter(const Files *files, Reading *reading, Bytes *record, Error *error);

struct Files {
    Cutter *cut;
    const char *noun; // for a record
    const Strings *paths;
    Compression compression;
    CsvFormat csv; // has no defaults unless the files are CSV
    bool has_header;
    int64_t header_bytes, record_bytes, footer_bytes; // if records have a fixed length
};

static Files *configure_files(Op *op, Dataset *dataset, Cutter *cut, const char *noun) {
    Files *files = dataset->settings;
    const char *name = op_input_text(op, op_position(op, "compression_type")).data;
    Compression compression = strcmp(name, "GZIP") == 0   ? COMPRESSION_GZIP
                              : strcmp(name, "ZLIB") == 0 ? COMPRESSION_ZLIB
                                                          : COMPRESSION_NONE;
    op_require(op, compression || !*name, "the compression is '%.100s', and not GZIP or ZLIB",
               name);
    const Strings *paths = op_input_strings(op, 0);
    if (op_require(op, paths->shape.rank <= 1, "'filenames' must be a scalar or a vector"))
        op->b->failed = !(paths = strings_copy(dataset->object.arena, paths, op->b->error));
    *files = (Files){cut, noun, paths, compression};
    return files;
}

static Bytes without_line_end(Bytes line) {
    line.length -= line.length > 0 && line.data[line.length - 1] == '\n';
    line.length -= line.length > 0 && line.data[line.length - 1] == '\r';
    return line;
}

// As TensorFlow does, it drops every carriage return.
static bool cut_line(const Files *files G_GNUC_UNUSED, Reading *reading, Bytes *record,
                     Error *error) {
    if (!reader_peek_line(reading->reader, 0, false, record, error))
        return false;
    reader_advance(reading->reader, record->length);
    *record = record->length > 0 ? without_line_end(*record) : (Bytes){NULL};
    if (!record->data || !memchr(record->data, '\r', record->length))
        return true;
    char *kept = (char *)record->data; // which the reader has passed
    for (size_t i = 0; i < record->length; i++)
        if (record->data[i] != '\r')
            *kept++ = record->data[i];
    record->length = (size_t)(kept - record->data);
    return true;
}

static bool has_odd_quotes(Bytes text, size_t from) {
    bool odd = false;
    for (const char *at = text.data + from, *end = text.data + text.length;
         (at = memchr(at, '"', (size_t)(end - at))); at++)
        odd = !odd;
    return odd;
}

// Whether the line ends inside a quoted field. A stray quote, as in 5" disk, opens none.
static bool is_unfinished(const CsvFormat *format, Bytes line) {
    if (!format->has_quotes || !has_odd_quotes(line, 0))
        return false;
    char last = line.data[line.length - 1];
    return measure_rows(line, (Punctuation){format->delimiter, last}) == 0;
}

static bool cut_row(const Files *files, Reading *reading, Bytes *record, Error *error) {
    Reader *reader = reading->reader;
    if (!reader_peek_line(reader, 0, true, record, error))
        return false;
    size_t mark = strlen(BYTE_ORDER_MARK);
    if (reader_offset(reader) == 0 && record->length >= mark &&
        memcmp(record->data, BYTE_ORDER_MARK, mark) == 0) {
        reader_advance(reader, mark);
        return cut_row(files, reading, record, error);
    }
    for (bool is_open = is_unfinished(&files->csv, *record); is_open;) {
        size_t seen = record->length;
        if (!reader_peek_line(reader, seen, true, record, error))
            return false;
        is_open = record->length > seen && !has_odd_quotes(*record, seen);
    }
    reader_advance(reader, record->length);
    *record = record->length > 0 ? without_line_end(*record) : (Bytes){NULL};
    return true;
}

static bool has_checksum(const char *data, size_t length) {
    uint32_t stored;
    memcpy(&stored, data + length, sizeof stored);
    return stored == checksum_of(data, (int64_t)length);
}

// A length and the data, each with a checksum after it.
static bool cut_record(const Files *files, Reading *reading, Bytes *record, Error *error) {
    uint64_t length = 0;
    const size_t head = sizeof length + sizeof(uint32_t), frame = head + sizeof(uint32_t);
    if (!reader_peek(reading->reader, head, record, error))
        return false;
    if (record->length == 0)
        return *record = (Bytes){NULL}, true;
    if (record->length >= head && !has_checksum(record->data, sizeof length))
        return FAIL(error, ERROR_DAMAGED, "its length is damaged%s",
                    reading->number > 1 || files->compression
                        ? ""
                        : "; is the file compressed, or is it no TFRecord file?");
    if (record->length >= head)
        memcpy(&length, record->data, sizeof length);
    if (length > LONGEST_RECORD)
        return FAIL(error, ERROR_EXHAUSTED, "it is longer than the limit of %d MB",
                    LONGEST_RECORD >> 20);
    if (!reader_peek(reading->reader, frame + length, record, error))
        return false;
    if (record->length < frame + length)
        return FAIL(error, ERROR_DAMAGED, "it is cut short");
    *record = (Bytes){record->data + head, length};
    reader_advance(reading->reader, frame + length);
    return has_checksum(record->data, length) || FAIL(error, ERROR_DAMAGED, "its data are damaged");
}

static bool cut_fixed(const Files *files, Reading *reading, Bytes *record, Error *error) {
    size_t header = reading->number == 1 ? (size_t)files->header_bytes : 0;
    size_t length = (size_t)files->record_bytes, around = header + (size_t)files->footer_bytes;
    if (!reader_peek(reading->reader, around + length, record, error))
        return false;
    if (record->length == around)
        return *record = (Bytes){NULL}, true;
    if (record->length < around + length)
        return FAIL(
            error, ERROR_INVALID,
            "it is cut short; are the sizes of the header, the records and the footer right?");
    *record = (Bytes){record->data + header, length};
    reader_advance(reading->reader, header + length);
    return true;
}

static void leave_file(Reading *reading) {
    g_clear_pointer(&reading->reader, reader_close);
    reading->file++;
    reading->number = 0;
}

static bool allocate(const Files *files, Run *run, int64_t count, Error *error) {
    if (files->csv.defaults)
        return csv_allocate(&files->csv, run, count, error);
    run_add(run, (Column){DTYPE_NONE});
    return column_allocate(run->object.arena, run->columns.at, count, error);
}

// A record that cannot be parsed is passed over, but damage to the file ends that.
static bool read_records(const Files *files, Reading *reading, Run *run, int64_t most,
                         Error *error) {
    for (size_t bytes = 0; run->count < most && bytes < RUN_BYTES;) {
        Bytes record;
        int64_t number = ++reading->number;
        bool is_cut = files->cut(files, reading, &record, error);
        if (!is_cut || !record.data) {
            leave_file(reading);
            return is_cut || FAIL_IN(error, "%s %" PRId64, files->noun, number);
        }
        if (number == 1 && files->has_header)
            continue;
        if (!reading->parser)
            ((Bytes *)run->columns.at[0].cells)[run->count] =
                bytes_copy(run->object.arena, record.data, record.length);
        else if (!csv_parse_record(reading->parser, record, run, run->count, error))
            return FAIL_IN(error, "%s %" PRId64, files->noun, number);
        run->count++;
        bytes += record.length;
    }
    return true;
}

static bool produce_records(Cursor *cursor, int64_t wanted G_GNUC_UNUSED, Span *made,
                            Error *error) {
    const Files *files = cursor->dataset->settings;
    Reading *reading = cursor->state;
    cursor->ended = reading->file == strings_count(files->paths);
    if (cursor->ended)
        return true;
    Bytes name = files->paths->at[reading->file];
    g_autofree char *path = g_strndup(name.data, name.length);
    if (files->csv.defaults && !reading->parser)
        reading->parser = csv_parser_create(&files->csv);
    if (!reading->reader && !(reading->reader = reader_open(path, files->compression, error)))
        leave_file(reading);
    Run *run = run_create(0);
    int64_t width = files->csv.defaults ? files->csv.defaults->columns.count + 1 : 1;
    int64_t most = CLAMP(RUN_BYTES / (int64_t)sizeof(int64_t) / width, 1, RUN_ELEMENTS);
    bool ok = reading->reader && allocate(files, run, most, error) &&
              read_records(files, reading, run, most, error);
    *made = span_of(run);
    return ok || FAIL_IN(error, "%s: %.1000s", cursor->dataset->op, path);
}

static void clear_reading(Cursor *cursor) {
    Reading *reading = cursor->state;
    leave_file(reading);
    g_clear_pointer(&reading->parser, csv_parser_free);
}

static void configure_lines(Op *op, Dataset *dataset) {
    configure_files(op, dataset, cut_line, "line");
}

static void configure_records(Op *op, Dataset *dataset) {
    configure_files(op, dataset, cut_record, "record");
}

static void configure_fixed(Op *op, Dataset *dataset) {
    Files *files = configure_files(op, dataset, cut_fixed, "record");
    int64_t header = files->header_bytes = op_named_int(op, "header_bytes", 0);
    int64_t record = files->record_bytes = op_named_int(op, "record_bytes", 1);
    int64_t footer = files->footer_bytes = op_named_int(op, "footer_bytes", 0);
    op_require(op,
               record > 0 && MIN(header, footer) >= 0 &&
                   MAX(record, MAX(header, footer)) <= LONGEST_RECORD,
               "a record needs a byte, and it, the header and the footer may have up to %d MB",
               LONGEST_RECORD >> 20);
}

static void configure_csv(Op *op, Dataset *dataset) {
    Files *files = configure_files(op, dataset, cut_row, "row");
    files->has_header = op_named_int(op, "header", false);
    CsvFormat *format = &files->csv;
    format->has_quotes = op_named_int(op, "use_quote_delim", true);
    format->missing = op_input_text(op, op_position(op, "na_value"));
    format->fields = op_input_ints(op, op_position(op, "select_cols"));
    int position = op_position(op, "exclude_cols");
    Integers excluded = position >= 0 ? op_input_ints(op, position) : (Integers){0};
    format->excludes = excluded.count > 0;
    if (format->excludes && op_require(op, format->fields.count == 0,
                                       "it cannot have both 'select_cols' and 'exclude_cols'"))
        format->fields = excluded;
    csv_format_complete(op, format, op_input_text(op, op_position(op, "field_delim")),
                        dataset->object.arena);
}

#define FILE_KIND(configure)                                                                       \
    { sizeof(Files), sizeof(Reading), configure, produce_records, .clear = clear_reading }

const DatasetKind lines_kind = FILE_KIND(configure_lines);
const DatasetKind records_kind = FILE_KIND(configure_records);
const DatasetKind fixed_kind = FILE_KIND(configure_fixed);
const DatasetKind csv_kind = FILE_KIND(configure_csv);
