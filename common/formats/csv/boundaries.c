#include "common/formats/csv/boundaries.h"

enum {
    COUNTED_BYTES = 240, // at a time: their count fits a byte, and so takes whole vectors
};

static bool is_padding(char byte, Punctuation punctuation) {
    return byte != punctuation.delimiter && (byte == ' ' || byte == '\t');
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
