// Cutting text into cells, for `--feed` and for TensorFlow's ops alike. libcsv reads each cell
// whose text must be worked out: one with a doubled or a stray quote, or with spaces outside its
// quotes. Any other is a piece of the text as it lies, and only its ends are looked for.
#pragma once

#include "common/formats/csv/finder.h"

#include <csv.h>

enum {
    CELLS_AT_ONCE = 256 // is enough for speed
};

typedef struct {
    char delimiter;
    char line_end; // the last byte of one
} Punctuation;

typedef enum {
    // Spaces around a cell are dropped, an empty line is no row, and a stray quote is text.
    DIALECT_TABLE,
    // The text is one row, even if it is empty. Spaces count, and a stray quote ends the scan.
    DIALECT_RECORD,
    DIALECT_UNQUOTED_RECORD, // in which quotes mean nothing
} Dialect;

typedef struct {
    // Of the latest cell.
    bool ends_row;
    size_t offset;         // in the text, past its delimiter or line end
    const char *misquoted; // NULL, or its opening quote, if it does not end with the closing one

    Punctuation punctuation;
    Dialect dialect;
    Lanes needles[FINDER_NEEDLES];
    Finder finder;
    struct csv_parser parser;
} Scanner;

void scanner_init(Scanner *scanner, Punctuation punctuation, Dialect dialect);
void scanner_clear(Scanner *scanner);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scanner, scanner_clear)

void scanner_start(Scanner *scanner, Bytes text); // borrows it

// Gives some more cells of one row, which last until the next call, and returns how many. None come
// at a table's end, or at a record's stray quote.
int scanner_next(Scanner *scanner, Bytes *cells, int most);

// The length of the whole rows with which some of a table begins; all of it, if a misquoted cell
// hides their ends.
size_t measure_rows(Bytes text, Punctuation punctuation);

int64_t count_bytes(Bytes text, char byte);
