// A table's first rows, as text.
#pragma once

#include "common/formats/csv/heading.h"

typedef struct {
    Cells cells;
    int filled; // cells that are not empty
    size_t end;
    int64_t line; // from 1, on which it ends
} Row;

// The first rows that are not blank, as one delimiter cuts them.
typedef struct {
    Punctuation punctuation;
    LIST(Row) rows;
} Sample;

Sample take_sample(Arena *arena, Bytes text, Punctuation punctuation);

// The commonest number of cells in a row, and how many rows have it. Later rows win a tie.
int usual_width(const Sample *sample, int *rows);
