// The files that a job takes its rows from.
#pragma once

#include "master/session/request.h"

// One feed, as rows along its first axis.
typedef struct {
    const char *name;    // NULL for columns that only go on to the results
    const char *files;   // a path or a glob, of .npy or CSV files
    const char *columns; // of CSV files, as users list them; NULL for all
    DType dtype;         // DTYPE_NONE for strings
    PartialShape declared;
} Input;

typedef struct {
    LIST(Input) inputs;
    const char *empty;  // as in CsvRequest
    int64_t batch_rows; // ALL_ROWS for one batch
    int64_t epochs;     // 0 for no end
    bool shuffles;
    uint64_t seed;
    double timeout_seconds;           // for which the files may give nothing
    const _Atomic bool *is_abandoned; // or NULL; once it is set, reading fails
} Dataset;

#define ALL_ROWS INT64_MAX

// Where the next batch begins.
typedef struct {
    int64_t epoch;
    int64_t row; // in the epoch's order
} Position;

bool dataset_feeds(const Dataset *dataset, const char *name); // whether that is one of its inputs

bool is_csv_path(const char *path); // by its name
bool is_glob(const char *path);     // it has wildcards, and no file has that very name

// In natural order, so that part-2 comes before part-10. Fails if there are none.
bool list_files(Arena *arena, const char *pattern, Names *paths, Error *error);

// Whether the path, or the glob, would lead to that file once it is written.
bool names_file(const char *pattern, const char *path);

// Changes if a file's size or a sample of its bytes does, but not if it is copied or moved. Gives
// the seed if there is no such file.
uint64_t file_signature(const char *path, uint64_t seed);

// Likewise for the rows that a position counts: the files, the columns and the order.
uint64_t dataset_signature(const Dataset *dataset);

// For what that and the files of .npy feeds leave out: the contents of the request's feeds that are
// in memory and are not the dataset's, and what an empty cell stands for.
uint64_t tables_signature(const Request *request, const Dataset *dataset);

uint64_t text_signature(const char *text, uint64_t seed);

// Rows are kept row-major, with a Bytes for each string.
int64_t element_bytes(DType dtype);
