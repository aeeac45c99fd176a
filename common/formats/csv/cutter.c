#include "common/formats/csv/cutter.h"

#include "common/formats/csv/boundaries.h"
#include "common/formats/csv/decimals.h"

enum {
    CELL_GROWTH_BYTES = 64 << 10,
    STRICT = CSV_STRICT | CSV_STRICT_FINI,
};

static void *grow_cell(void *cell, size_t bytes) {
    return g_realloc(cell, bytes + DECIMAL_PADDING);
}

void cutter_init(CellCutter *cutter, char delimiter, Dialect dialect, CellVisitor visitor) {
    // A quote that is the delimiter can be nothing else.
    *cutter = (CellCutter){delimiter == '"' ? DIALECT_UNQUOTED_RECORD : dialect, visitor};
    struct csv_parser *parser = &cutter->parser;
    csv_init(parser, dialect == DIALECT_LOOSE_TABLE ? 0 : STRICT);
    csv_set_delim(parser, (unsigned char)delimiter);
    csv_set_blk_size(parser, CELL_GROWTH_BYTES);
    csv_set_realloc_func(parser, grow_cell);
    csv_set_free_func(parser, g_free);
}

void cutter_clear(CellCutter *cutter) {
    csv_free(&cutter->parser);
}

// How much libcsv took.
static size_t parse(CellCutter *cutter, const char *data, size_t length) {
    CellVisitor visitor = cutter->visitor;
    return csv_parse(&cutter->parser, data, length, visitor.cell, visitor.row_end, visitor.context);
}

void cutter_feed(CellCutter *cutter, Bytes part) {
    parse(cutter, part.data, part.length);
}

// libcsv is strict about all quotes or none, so it is relaxed for each one in an unquoted cell.
static bool parse_strictly(CellCutter *cutter, Bytes text) {
    for (size_t at = 0; (at += parse(cutter, text.data + at, text.length - at)) < text.length;) {
        if (cutter->parser.quoted)
            return false;
        csv_set_opts(&cutter->parser, 0);
        at += parse(cutter, text.data + at, 1);
        csv_set_opts(&cutter->parser, STRICT);
    }
    return true;
}

// Past the next quote, and past the first byte after it that can only be some cell's text.
static size_t pass_punctuation(const CellCutter *cutter, Bytes text, size_t quote) {
    for (size_t at = quote; at < text.length; at++) {
        unsigned char byte = (unsigned char)text.data[at];
        if (byte > '"' && byte != cutter->parser.delim_char)
            return at + 1;
    }
    return text.length;
}

// libcsv judges every quote, delimiter and line end that can mean something. In a quoted cell
// nothing does up to the next quote, and it would copy that stretch a byte at a time.
static bool parse_table(CellCutter *cutter, Bytes text) {
    struct csv_parser *parser = &cutter->parser;
    for (size_t at = 0; at < text.length;) {
        size_t quote = find_quote(text, at);
        if (at > 0 && parser->quoted && parser->entry_pos + (quote - at) < parser->entry_size) {
            memcpy(parser->entry_buf + parser->entry_pos, text.data + at, quote - at);
            parser->entry_pos += quote - at;
            at = quote;
        }
        size_t end = pass_punctuation(cutter, text, quote);
        if (!parse_strictly(cutter, (Bytes){text.data + at, end - at}))
            return false;
        at = end;
    }
    return true;
}

static int is_never(unsigned char byte G_GNUC_UNUSED) {
    return false;
}

static bool parse_record(CellCutter *cutter, Bytes text) {
    // These two functions cost a call for every byte, and most records have no use for them.
    unsigned char least = UCHAR_MAX;
    for (size_t i = 0; i < text.length; i++)
        least = MIN(least, (unsigned char)text.data[i]);
    csv_set_space_func(&cutter->parser, least <= ' ' ? is_never : NULL);
    csv_set_term_func(&cutter->parser, least <= '\r' ? is_never : NULL);
    if (text.length == 0) // libcsv would see no row
        cutter->visitor.cell((char[DECIMAL_PADDING]){0}, 0, cutter->visitor.context);
    if (cutter->dialect == DIALECT_RECORD)
        return parse(cutter, text.data, text.length) == text.length;
    // libcsv must have some quote, so each stretch of the text gets one that it lacks.
    for (size_t at = 0; at < text.length;) {
        unsigned char quote = (unsigned char)~text.data[at];
        const char *next = memchr(text.data + at, quote, text.length - at);
        csv_set_quote(&cutter->parser, quote);
        at += parse(cutter, text.data + at, (next ? (size_t)(next - text.data) : text.length) - at);
    }
    return true;
}

bool cutter_finish(CellCutter *cutter, Bytes text) {
    struct csv_parser *parser = &cutter->parser;
    CellVisitor visitor = cutter->visitor;
    bool is_table = cutter->dialect == DIALECT_TABLE || cutter->dialect == DIALECT_LOOSE_TABLE;
    if ((is_table ? parse_table : parse_record)(cutter, text) &&
        csv_fini(parser, visitor.cell, visitor.row_end, visitor.context) == 0)
        return true;
    cutter_clear(cutter); // libcsv has no other way to forget an error
    cutter_init(cutter, (char)csv_get_delim(parser), cutter->dialect, visitor);
    return false;
}

static void count_down(void *data G_GNUC_UNUSED, size_t length G_GNUC_UNUSED, void *count) {
    --*(int64_t *)count;
}

size_t find_end_of_cells(Bytes text, char delimiter, int64_t count) {
    g_auto(CellCutter) cutter;
    cutter_init(&cutter, delimiter, DIALECT_LOOSE_TABLE, (CellVisitor){count_down, NULL, &count});
    for (size_t at = 0; at < text.length; at++) {
        parse(&cutter, text.data + at, 1);
        if (count <= 0)
            return at;
    }
    return text.length;
}
