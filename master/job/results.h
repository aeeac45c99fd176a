// Files that get every row's result, batch after batch.
#pragma once

#include "master/job/input/batches.h"
#include "master/job/table.h"

typedef struct Results Results;

// How far a working file has got.
typedef struct {
    int64_t length; // 0 if it has no rows
    int64_t start;  // past any header that changes as rows are added
    uint32_t crc;   // of the bytes between the two
} ResultMark;

// Borrows all. `request` is the step's.
Results *results_create(const Session *session, const Request *request, ResultFiles files);
void results_free(Results *results);

// Appends the rows of each fetch that has one for each of the batch's. Standard output gets them
// only if `prints`.
bool results_append(Results *results, const Call *call, const Batch *batch, bool prints,
                    Error *error);
bool results_have_rows(const Results *results, int fetch);

// Makes each working file whole and lasting. Gives a mark for each, unless `marks` is NULL.
bool results_sync(Results *results, ResultMark *marks, Error *error);

// Before any rows are appended: goes on from the marks. Fails if a file has other bytes now.
bool results_resume(Results *results, const ResultMark *marks, Error *error);
