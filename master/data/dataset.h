// A dataset describes a sequence of elements, and a cursor is a position in one. Each kind of
// dataset is one descriptor in kinds/, and the ops that make it are rows of the family `dataset`.
#pragma once

#include "master/data/edges.h"

typedef struct Dataset Dataset;
typedef struct Cursor Cursor;
typedef struct Pipeline Pipeline; // pipeline.h

enum {
    INFINITE_CARDINALITY = -1,
    UNKNOWN_CARDINALITY = -2,
};

typedef struct {
    size_t settings_bytes;
    size_t state_bytes; // of a cursor

    // Fills the settings from the op, and the cardinality, which starts as unknown.
    void (*configure)(Op *op, Dataset *dataset);

    // Does a bounded piece of work. It may give any number of elements, held, or none, and `wanted`
    // is how many would be of use. If it fails as well, those elements come before the failure, and
    // the next call goes on behind it. It sets `ended` when it has no more.
    bool (*produce)(Cursor *cursor, int64_t wanted, Span *made, Error *error);

    // Either may be NULL.
    void (*start)(Cursor *cursor);
    void (*clear)(Cursor *cursor);
} DatasetKind;

struct Dataset {
    Object object;
    const DatasetKind *kind;
    const char *op; // for messages
    LIST(Dataset *) inputs;
    void *settings;
    int64_t cardinality;
    int64_t batch_size; // the first size of its elements, if the graph tells it, or else -1
    int stages;         // that a cursor has: its own, and those of its inputs
};

struct Cursor {
    Dataset *dataset;
    Pipeline *pipeline;
    void *state;
    Cursor *input; // in the dataset's first input, if it has one
    bool ended;

    Span ready;
    Error *failure; // which follows `ready`
};

// The lowering of an op whose entry's `detail` is a list of kinds that ends with NULL. Each takes
// the one before as its input.
Value *lower_dataset(Op *op);

// With no inputs, and with settings of zeros.
Dataset *dataset_allocate(const DatasetKind *kind, const char *op);

Cursor *cursor_open(Dataset *dataset, Pipeline *pipeline);
void cursor_close(Cursor *cursor); // takes NULL

// In the dataset that a function has given. NULL, and an error, if it has given anything else.
Cursor *cursor_open_result(Span result, Pipeline *pipeline, Error *error);

// The next elements: at least one and at most `wanted`, or none at the end. They are borrowed until
// the next peek. The cursor stays before them, but passes a failure.
bool cursor_peek(Cursor *cursor, int64_t wanted, Span *span, Error *error);
void cursor_advance(Cursor *cursor, int64_t count);
bool cursor_take(Cursor *cursor, int64_t wanted, Span *span, Error *error); // both

// For `produce`: hands on the input's next elements, and ends with it.
bool cursor_pass_on(Cursor *cursor, int64_t wanted, Span *made, Error *error);

// Whether a failure is no fault of the data, so that the same work may be tried again.
bool is_interruption(const Error *error);

// Puts the dataset's op before a message. Returns false.
bool cursor_blame(const Cursor *cursor, Error *error);
