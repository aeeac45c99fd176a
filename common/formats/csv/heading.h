// What a table's first rows tell: its punctuation, where its data begins, and which columns are
// meant.
#pragma once

#include "common/formats/csv/boundaries.h"
#include "common/formats/csv/csv.h"
#include "common/formats/csv/numerals.h"

typedef LIST(int) Columns;
typedef LIST(Bytes) Cells;

typedef struct {
    Punctuation punctuation;
    DecimalMark mark;
    int width;          // the cells in a row
    Cells names;        // the header's; none if there is no header
    size_t data_offset; // in the sample
    int64_t data_line;  // from 1
    Columns *columns;   // for each selection
} Heading;

// `sample` is the start of the file. The heading belongs to `arena`.
bool heading_read(Arena *arena, Bytes sample, const CsvRequest *request, Heading *heading,
                  Error *error);

// The column's name, or else "#" and its number.
const char *heading_name(Arena *arena, const Heading *heading, int column);
