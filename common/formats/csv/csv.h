// Reading the columns of a CSV file, plain or gzipped, in parallel and in bounded memory.
// docs/data.md has the rules.
#pragma once

#include "common/tensor/strings.h"

typedef struct {
    const char *columns; // as users list them, or NULL for all
    DType dtype;         // DTYPE_NONE for strings
} CsvSelection;

typedef struct {
    const CsvSelection *selections;
    int count;
    const char *empty; // the numeral that an empty cell stands for; with NULL it is an error
} CsvRequest;

typedef struct CsvReader CsvReader;

// Reads the header. Borrows the path and the request. Its threads may use the caller's cores. NULL
// on failure. Errors here and below name the file.
CsvReader *csv_open(const char *path, const CsvRequest *request, Error *error);
void csv_close(CsvReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CsvReader, csv_close)

int csv_width(const CsvReader *reader, int selection);
const char *csv_name(Arena *arena, const CsvReader *reader, int selection, int column);

// Some consecutive rows.
typedef struct {
    Arena *arena; // the receiver's to free
    int64_t rows;
    void **data;         // for each selection, row-major; strings are Bytes
    int64_t position;    // how far into the file they reach, in bytes
    bool is_mostly_text; // so keeping all of it for its strings' sake wastes little
} RowBlock;

// At the end, the block has no arena.
bool csv_read(CsvReader *reader, RowBlock *block, Error *error);
