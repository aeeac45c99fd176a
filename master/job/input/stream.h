// One pass over the files that a path or a glob names, a block of rows at a time. For source.c.
#pragma once

#include "common/formats/csv/csv.h"
#include "common/formats/npy.h"
#include "master/job/input/dataset.h"

typedef struct {
    LIST(const Input *) inputs; // set these and leave the rest zero; several only for CSV
    Dims *row_shapes;           // for each
    Names *first_names;         // for each, of its columns in the first CSV file
    Arena *arena;

    GQueue blocks;   // of RowBlock, read and not yet dropped
    int64_t taken;   // rows that have been dropped from the first block
    int64_t waiting; // rows that have not

    Names paths;
    int next_path;
    int64_t bytes;         // of all the files
    int64_t earlier_bytes; // of those before the open one
    int64_t dropped_bytes; // up to the first block

    // The open file.
    CsvRequest request;
    CsvReader *csv;
    NpyHeader npy;
    int64_t npy_row;
} Stream;

bool stream_open(Stream *stream, Arena *arena, const char *empty, Error *error);
void stream_close(Stream *stream);

// Those of an input's columns in the open CSV file.
Names stream_column_names(const Stream *stream, int input, Arena *arena);

// Reads until so many rows wait, or the last file ends.
bool stream_fill(Stream *stream, int64_t rows, Error *error);
void stream_drop(Stream *stream, int64_t rows);

double stream_fraction(const Stream *stream);

// Keeps one of a stream's blocks for as long as `arena`, which any thread may free.
void block_share(RowBlock *block, Arena *arena);
