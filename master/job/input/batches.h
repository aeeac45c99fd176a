// A dataset's batches, epoch after epoch, which a thread of their own reads ahead.
#pragma once

#include "master/job/input/dataset.h"
#include "worker/worker.h"

typedef struct {
    Arena *arena; // owns the batch
    Position start;
    int sharers; // besides its first holder; each frees it
    int64_t rows;
    double fraction; // of its epoch that lies before its end

    // If the model takes only full batches, a short one is filled up with its first row.
    bool is_padded;
    LIST(Feed) feeds;
    const Strings *kept; // [rows, columns], or NULL
    Names kept_names;    // which last only as long as the reader
} Batch;

void batch_free(Batch *batch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Batch, batch_free)

// The request with the batch's feeds in place of those that have their names. It borrows from both.
Request batch_request(const Batch *batch, Request request);

typedef struct Batches Batches;

// Borrows the dataset. `workers` may be NULL; the readers are kept off its first thread's core.
Batches *batches_start(const Dataset *dataset, Position start, Workers *workers);
void batches_stop(Batches *batches);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Batches, batches_stop)

// Gives NULL after the last batch. Call it no more then, or after a failure. Files with no rows
// fail, and so does a long wait once a signal has asked the job to stop.
bool batches_next(Batches *batches, Batch **batch, Error *error);

// The first batch in the files' own order, in `arena`. NULL on failure.
const Batch *first_batch(const Dataset *dataset, Workers *workers, Arena *arena, Error *error);

// The batch that batches_next will give next, which stays until `arena` goes. NULL on failure.
// There must be one to come, as there is at the start of an epoch.
const Batch *batches_peek(Batches *batches, Arena *arena, Error *error);
