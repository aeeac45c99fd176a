#include "common/formats/csv/cutter.h"

#include "common/formats/csv/decimals.h"

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

enum {
    CELL_GROWTH_BYTES = 64 << 10,
    STRICT = CSV_STRICT | CSV_STRICT_FINI,
};

typedef unsigned char Lanes __attribute__((vector_size(16)));

// How many lanes of a comparison's result are true before the first that is false.
static size_t count_leading(Lanes truths) {
#if defined(__x86_64__)
    return (size_t)__builtin_ctz(~(unsigned)_mm_movemask_epi8((__m128i)truths));
#else
    size_t count = 0;
    while (count < sizeof truths && truths[count])
        count++;
    return count;
#endif
}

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

// Whether a byte can only be some cell's text. It serves for a vector of bytes too.
#define IS_PLAIN(bytes, parser) (((bytes) > '"') & ((bytes) != (parser)->delim_char))

// Appends the text's first bytes to the cell under way, as far as none can mean anything there.
// Gives how many. It may stop early, near the end of the text or of the cell's room.
static size_t append_text(struct csv_parser *parser, Bytes text) {
    unsigned char *end = parser->entry_buf + parser->entry_pos;
    text.length = MIN(text.length, parser->entry_size - parser->entry_pos);
    size_t count = 0;
    while (count + sizeof(Lanes) <= text.length) {
        Lanes bytes;
        memcpy(&bytes, text.data + count, sizeof bytes);
        memcpy(end + count, &bytes, sizeof bytes);
        size_t run =
            count_leading((Lanes)(parser->quoted ? bytes != '"' : IS_PLAIN(bytes, parser)));
        count += run;
        if (run < sizeof bytes)
            break;
    }
    parser->entry_pos += count;
    return count;
}

// libcsv goes a byte at a time. So it gets each quote, delimiter, blank and line end that may mean
// something, and the plain byte after them, which leaves it inside a cell.
static bool parse_table(CellCutter *cutter, Bytes text) {
    struct csv_parser *parser = &cutter->parser;
    for (size_t at = 0; at < text.length;) {
        size_t end = at + 1;
        while (end < text.length && !IS_PLAIN((unsigned char)text.data[end - 1], parser))
            end++;
        if (!parse_strictly(cutter, (Bytes){text.data + at, end - at}))
            return false;
        at = end + append_text(parser, (Bytes){text.data + end, text.length - end});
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
