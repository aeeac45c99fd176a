#include "common/formats/csv/scanner.h"

enum {
    CELL_GROWTH_BYTES = 64 << 10,
    COUNTED_BYTES = 240, // at a time: their count fits a byte, and so takes whole vectors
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
    scanner->misquoted = NULL;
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

static bool is_boundary(char byte, Punctuation punctuation) {
    return byte == punctuation.delimiter || byte == '\n' || byte == '\r';
}

// The first from that place on, or else the text's length.
static size_t find_quote(Bytes text, size_t from) {
    const char *quote = memchr(text.data + from, '"', text.length - from);
    return quote ? (size_t)(quote - text.data) : text.length;
}

// Any other quote is an ordinary character, as in: 5" disk.
static bool opens_cell(Bytes text, size_t quote, Punctuation punctuation) {
    while (quote > 0 && is_padding(text.data[quote - 1], punctuation))
        quote--;
    return quote == 0 || is_boundary(text.data[quote - 1], punctuation);
}

// From an opening quote to what follows the closing one and its padding. That is beyond the text's
// length if it ends inside the cell.
static size_t pass_quoted(Bytes text, size_t at, Punctuation punctuation) {
    do
        at = find_quote(text, at + 1) + 1;
    while (at < text.length && text.data[at] == '"');
    while (at < text.length && is_padding(text.data[at], punctuation))
        at++;
    return at;
}

static bool is_quote_at(const Scanner *scanner, size_t place) {
    Bytes text = scanner->finder.text;
    return place < text.length && text.data[place] == '"' && scanner->punctuation.delimiter != '"';
}

static void keep_cell(void *data, size_t length, void *cell) {
    *(Bytes *)cell = (Bytes){data ? data : "", length};
}

// `*end` comes as the place of the cell's first quote. libcsv gets the text up to each place where
// the cell may end, until it says that it has.
static bool parse_cell(Scanner *scanner, size_t *end, Bytes *cell) {
    Finder *finder = &scanner->finder;
    Bytes text = finder->text;
    if (scanner->dialect == DIALECT_TABLE && opens_cell(text, *end, scanner->punctuation)) {
        size_t after = pass_quoted(text, *end, scanner->punctuation);
        if (after < text.length ? !is_boundary(text.data[after], scanner->punctuation)
                                : after > text.length)
            scanner->misquoted = text.data + *end;
        finder_skip_to(finder, after);
    }
    struct csv_parser *parser = &scanner->parser;
    *cell = (Bytes){NULL};
    for (size_t from = scanner->offset;; from = *end + 1) {
        do
            *end = finder_next(finder);
        while (is_quote_at(scanner, *end));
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
    for (;;) {
        size_t end = finder_next(&scanner->finder);
        bool is_blank = false;
        if (is_quote_at(scanner, end)) {
            if (!parse_cell(scanner, &end, cell))
                return false;
        } else {
            *cell = (Bytes){text.data + scanner->offset, end - scanner->offset};
            if (scanner->dialect == DIALECT_TABLE) {
                *cell = without_padding(*cell, scanner->punctuation);
                is_blank = scanner->ends_row && cell->length == 0;
            }
        }
        scanner->ends_row = end == text.length || text.data[end] != scanner->punctuation.delimiter;
        if (scanner->ends_row && end + 1 < text.length && memcmp(text.data + end, "\r\n", 2) == 0)
            end = finder_next(&scanner->finder);
        scanner->offset = MIN(end + 1, text.length);
        if (!is_blank || !scanner->ends_row)
            return true;
        if (end == text.length)
            return false;
    }
}

// The usual cells need no more than this loop: those that have no padding, and no quotes but a pair
// around them. It leaves any other where it is, and also the text's last.
static int read_plain_cells(Scanner *scanner, Bytes *cells, int most) {
    Finder finder = scanner->finder;
    const Bytes text = finder.text;
    const char delimiter = scanner->punctuation.delimiter;
    size_t start = scanner->offset;
    int count = 0;
    bool ends_row = false;
    while (count < most && !ends_row) {
        Finder ahead = finder;
        size_t end = finder_next(&ahead);
        if (end + 1 >= text.length)
            break;
        Bytes cell = {text.data + start, end - start};
        if (cell.length > 0) {
            if ((unsigned char)text.data[start] <= ' ' || (unsigned char)text.data[end - 1] <= ' ')
                break;
        } else if (text.data[start] == '"' && delimiter != '"') {
            size_t closing = finder_next_first(&ahead);
            cell = (Bytes){cell.data + 1, closing - start - 1};
            end = finder_next(&ahead);
            if (end != closing + 1 || end + 1 >= text.length)
                break;
        } else if (count == 0 && text.data[end] != delimiter) {
            break; // the line may be empty
        }
        if (text.data[end] != delimiter) {
            if (text.data[end] == '"')
                break;
            if (text.data[end] == '\r' && text.data[end + 1] == '\n')
                end = finder_next(&ahead);
            ends_row = true;
        }
        cells[count++] = cell;
        start = end + 1;
        finder = ahead;
    }
    scanner->finder = finder;
    scanner->offset = start;
    scanner->ends_row = count > 0 ? ends_row : scanner->ends_row;
    return count;
}

int scanner_next(Scanner *scanner, Bytes *cells, int most) {
    int count = read_plain_cells(scanner, cells, most);
    return count > 0 ? count : read_cell(scanner, cells);
}

// `at` is outside quotes. Gives 0 if no row ends after it.
static size_t measure_rows_from(Bytes text, size_t at, Punctuation punctuation) {
    size_t whole = 0;
    while (at < text.length) {
        size_t quote = find_quote(text, at);
        const char *line_end = memrchr(text.data + at, punctuation.line_end, quote - at);
        whole = line_end ? (size_t)(line_end - text.data) + 1 : whole;
        bool opens = quote < text.length && opens_cell(text, quote, punctuation);
        at = opens ? pass_quoted(text, quote, punctuation) : quote + 1;
        if (opens && at < text.length && !is_boundary(text.data[at], punctuation))
            return text.length;
    }
    return whole;
}

// What follows a lone quote that cannot open a cell is outside quotes, whatever came before. So the
// last such quote before the last line end nearly always spares a walk through the whole text.
size_t measure_rows(Bytes text, Punctuation punctuation) {
    const char *at = memrchr(text.data, punctuation.line_end, text.length);
    while (at && (at = memrchr(text.data, '"', (size_t)(at - text.data)))) {
        size_t quote = (size_t)(at - text.data);
        if (opens_cell(text, quote, punctuation) || at[-1] == '"' || at[1] == '"')
            continue;
        size_t whole = measure_rows_from(text, quote + 1, punctuation);
        if (whole > 0)
            return whole;
        break;
    }
    return measure_rows_from(text, 0, punctuation);
}

int64_t count_bytes(Bytes text, char byte) {
    int64_t count = 0;
    size_t at = 0;
    for (; at + COUNTED_BYTES <= text.length; at += COUNTED_BYTES) {
        uint8_t some = 0;
        for (size_t i = 0; i < COUNTED_BYTES; i++)
            some += text.data[at + i] == byte;
        count += some;
    }
    for (; at < text.length; at++)
        count += text.data[at] == byte;
    return count;
}
