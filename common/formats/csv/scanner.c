#include "common/formats/csv/scanner.h"

enum {
    CELL_GROWTH_BYTES = 64 << 10
};

static int is_never(unsigned char byte G_GNUC_UNUSED) {
    return false;
}

void scanner_init(Scanner *scanner, Punctuation punctuation, Dialect dialect) {
    *scanner = (Scanner){.punctuation = punctuation, dialect};
    struct csv_parser *parser = &scanner->parser;
    csv_init(parser, dialect == DIALECT_TABLE ? 0 : CSV_STRICT | CSV_STRICT_FINI);
    csv_set_delim(parser, (unsigned char)punctuation.delimiter);
    csv_set_blk_size(parser, CELL_GROWTH_BYTES);
    csv_set_realloc_func(parser, g_realloc);
    const char needles[] = {'"', '\n', '\r', punctuation.delimiter};
    int used = dialect == DIALECT_TABLE ? FINDER_NEEDLES : dialect == DIALECT_RECORD;
    for (int i = 0; i < FINDER_NEEDLES; i++)
        scanner->needles[i] = needle_of(i < used ? needles[i] : punctuation.delimiter);
    if (dialect != DIALECT_TABLE) {
        csv_set_space_func(parser, is_never);
        csv_set_term_func(parser, is_never);
    }
}

void scanner_clear(Scanner *scanner) {
    csv_free(&scanner->parser);
}

void scanner_start(Scanner *scanner, Bytes text) {
    scanner->finder = finder_of(text, scanner->needles);
    scanner->ends_row = true;
    scanner->offset = 0;
    scanner->lines = 0;
}

int64_t scanner_line(const Scanner *scanner) {
    return scanner->lines -
           (scanner->offset > 0 &&
            scanner->finder.text.data[scanner->offset - 1] == scanner->punctuation.line_end);
}

static bool is_padding(char byte, Punctuation punctuation) {
    return byte != punctuation.delimiter && (byte == ' ' || byte == '\t');
}

static Bytes without_padding(Bytes cell, Punctuation punctuation) {
    while (cell.length > 0 && is_padding(cell.data[0], punctuation))
        cell = (Bytes){cell.data + 1, cell.length - 1};
    while (cell.length > 0 && is_padding(cell.data[cell.length - 1], punctuation))
        cell.length--;
    return cell;
}

static bool is_quote_at(const Scanner *scanner, size_t place) {
    Bytes text = scanner->finder.text;
    return place < text.length && text.data[place] == '"' && scanner->punctuation.delimiter != '"';
}

// The next needle, which is counted if it ends a line.
static size_t pass_needle(Scanner *scanner) {
    size_t place = finder_next(&scanner->finder);
    Bytes text = scanner->finder.text;
    scanner->lines += place < text.length && text.data[place] == scanner->punctuation.line_end;
    return place;
}

static void keep_cell(void *data, size_t length, void *cell) {
    *(Bytes *)cell = (Bytes){data ? data : "", length};
}

// Gives libcsv the text up to `*end`, which is a needle that has been passed, and then up to each
// further one, until it has found the cell's end.
static bool parse_cell(Scanner *scanner, size_t *end, Bytes *cell) {
    Bytes text = scanner->finder.text;
    struct csv_parser *parser = &scanner->parser;
    *cell = (Bytes){NULL};
    for (size_t from = scanner->offset;; from = *end + 1, *end = pass_needle(scanner)) {
        while (is_quote_at(scanner, *end))
            *end = pass_needle(scanner);
        size_t length = MIN(*end + 1, text.length) - from;
        if (csv_parse(parser, text.data + from, length, keep_cell, NULL, cell) < length ||
            (*end == text.length && csv_fini(parser, keep_cell, NULL, cell) != 0))
            break;
        if (cell->data)
            return true;
    }
    scanner_clear(scanner); // libcsv has no other way to forget an error
    scanner_init(scanner, scanner->punctuation, scanner->dialect);
    return false;
}

// Any cell at all.
G_GNUC_NO_INLINE static bool read_cell(Scanner *scanner, Bytes *cell) {
    Bytes text = scanner->finder.text;
    Punctuation punctuation = scanner->punctuation;
    for (;;) {
        size_t end = pass_needle(scanner);
        bool is_alone = false; // and empty, if it also ends its row
        if (is_quote_at(scanner, end)) {
            if (!parse_cell(scanner, &end, cell))
                return false;
        } else {
            *cell = (Bytes){text.data + scanner->offset, end - scanner->offset};
            if (scanner->dialect == DIALECT_TABLE) {
                *cell = without_padding(*cell, punctuation);
                is_alone = scanner->ends_row && cell->length == 0;
            }
        }
        scanner->ends_row = end == text.length || text.data[end] != punctuation.delimiter;
        if (scanner->ends_row && end + 1 < text.length && memcmp(text.data + end, "\r\n", 2) == 0)
            end = pass_needle(scanner);
        scanner->offset = MIN(end + 1, text.length);
        if (!is_alone || !scanner->ends_row)
            return true;
        if (end == text.length)
            return false;
    }
}

// From an opening quote to the needle after the closing one. False if there is more to the cell.
G_ALWAYS_INLINE static inline bool pass_quoted(Finder *finder, Punctuation punctuation, Bytes *cell,
                                               size_t *end) {
    Bytes text = finder->text;
    size_t closing;
    do
        closing = finder_next(finder);
    while (closing < text.length && text.data[closing] == punctuation.delimiter);
    *cell = (Bytes){cell->data + 1, closing - *end - 1};
    *end = finder_next(finder);
    return *end < text.length && *end == closing + 1 && text.data[closing] == '"';
}

// The usual cells need no more than this loop: those that have neither padding nor line ends, and
// no quotes but a pair around them. It leaves any other, and the text's last, where it is.
static int read_plain_cells(Scanner *scanner, Bytes *cells, int most) {
    Finder finder = scanner->finder;
    const char *text = finder.text.data;
    const Punctuation punctuation = scanner->punctuation;
    size_t start = scanner->offset;
    bool ends_row = scanner->ends_row;
    int count = 0;
    while (count < most) {
        Finder ahead = finder;
        size_t end = finder_next(&ahead);
        if (end == finder.text.length)
            break;
        Bytes cell = {text + start, end - start};
        if (cell.length > 0) {
            if ((unsigned char)text[start] <= ' ' || (unsigned char)text[end - 1] <= ' ')
                break;
        } else if (text[end] != punctuation.delimiter) {
            if (text[end] != '"' && ends_row)
                break;
            if (text[end] == '"' && !pass_quoted(&ahead, punctuation, &cell, &end))
                break;
        }
        if (text[end] != punctuation.delimiter) {
            if (text[end] == '\r' && punctuation.line_end == '\n' && end + 1 < finder.text.length &&
                text[end + 1] == '\n')
                end = finder_next(&ahead);
            if (text[end] != punctuation.line_end)
                break;
            scanner->lines++;
            most = 0;
        }
        cells[count++] = cell;
        ends_row = most == 0;
        start = end + 1;
        finder = ahead;
    }
    scanner->finder = finder;
    scanner->offset = start;
    scanner->ends_row = ends_row;
    return count;
}

int scanner_next(Scanner *scanner, Bytes *cells, int most) {
    int count = read_plain_cells(scanner, cells, most);
    return count > 0 ? count : read_cell(scanner, cells);
}

static bool is_boundary(char byte, Punctuation punctuation) {
    return byte == punctuation.delimiter || byte == '\n' || byte == '\r';
}

// Any other quote is an ordinary character, as in: 5" disk.
static bool opens_cell(Bytes text, size_t quote, Punctuation punctuation) {
    while (quote > 0 && is_padding(text.data[quote - 1], punctuation))
        quote--;
    return quote == 0 || is_boundary(text.data[quote - 1], punctuation);
}

// The place of the quote that closes the open cell, or else the text's length.
static size_t find_closing(Finder *finder) {
    Bytes text = finder->text;
    for (size_t at; (at = finder_next(finder)) < text.length;) {
        if (text.data[at] != '"')
            continue;
        if (at + 1 == text.length || text.data[at + 1] != '"')
            return at;
        finder_next(finder);
    }
    return text.length;
}

size_t measure_rows(Bytes text, Punctuation punctuation, bool is_last, bool *misquoted) {
    const char *quote = memchr(text.data, '"', text.length);
    const char *line_end =
        memrchr(text.data, punctuation.line_end, quote ? (size_t)(quote - text.data) : text.length);
    size_t skipped = line_end ? (size_t)(line_end - text.data) + 1 : 0, whole = 0;
    Bytes rest = {text.data + skipped, text.length - skipped};
    const Lanes needles[] = {needle_of('"'), needle_of('"'), needle_of('"'),
                             needle_of(punctuation.line_end)};
    Finder finder = finder_of(rest, needles);
    *misquoted = false;
    for (size_t at; !*misquoted && (at = finder_next(&finder)) < rest.length;) {
        if (rest.data[at] != '"') {
            whole = at + 1;
        } else if (opens_cell(rest, at, punctuation)) {
            size_t after = find_closing(&finder) + 1;
            while (after < rest.length && is_padding(rest.data[after], punctuation))
                after++;
            *misquoted = after < rest.length ? !is_boundary(rest.data[after], punctuation)
                                             : after > rest.length && is_last;
        }
    }
    return is_last && !*misquoted ? text.length : skipped + whole;
}
