// Cutting text into cells and rows with libcsv, for `--feed` and for TensorFlow's ops alike.
#pragma once

#include "common/tensor/strings.h"

#include <csv.h>

typedef enum {
    // Spaces around a cell are dropped, and an empty line is no row. A quote is text in a cell that
    // does not begin with one, as in: 5" disk.
    DIALECT_TABLE,
    DIALECT_LOOSE_TABLE, // in which no quote is a mistake
    // The text is one row, even if it is empty. Spaces and line ends are text.
    DIALECT_RECORD,
    DIALECT_UNQUOTED_RECORD, // in which quotes are too
} Dialect;

// A cell lasts only for the call, and is padded for decimal_read_padded.
typedef struct {
    void (*cell)(void *data, size_t length, void *context);
    void (*row_end)(int terminator, void *context); // may be NULL
    void *context;
} CellVisitor;

typedef struct {
    Dialect dialect;
    CellVisitor visitor;
    struct csv_parser parser;
} CellCutter;

void cutter_init(CellCutter *cutter, char delimiter, Dialect dialect, CellVisitor visitor);
void cutter_clear(CellCutter *cutter);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CellCutter, cutter_clear)

// Cuts a whole text, or the rest of one. False if it stopped in a cell whose quotes are wrong.
// Either way the cutter is then ready for another text.
bool cutter_finish(CellCutter *cutter, Bytes text);

// Cuts a part of a loose table, for a caller who must know where cells lie.
void cutter_feed(CellCutter *cutter, Bytes part);

// The place of the byte that ends a table's first `count` cells, or else the text's length. Slow.
size_t find_end_of_cells(Bytes text, char delimiter, int64_t count);
