// Elements of a dataset. They travel in runs: consecutive elements that have the same shapes, kept
// column by column, so that a stage does its work once for a run and not once for an element.
#pragma once

#include "common/tensor/strings.h"
#include "master/data/object.h"

enum {
    // Stages stop gathering a run at either size, unless they were asked for a batch.
    RUN_ELEMENTS = 2048,
    RUN_BYTES = 256 << 10,
};

// One component of each element. Its cells are numbers, Bytes, or pointers to Objects.
typedef struct {
    DType dtype; // DTYPE_NONE unless they are numbers
    bool holds_objects;
    Dims shape; // in one element
    void *cells;
} Column;

typedef LIST(Column) Columns;

// An object that never changes once it is filled. It keeps all that its cells point to.
typedef struct {
    Object object;
    int64_t count;
    Columns columns;
} Run;

// Some consecutive elements of a run. All zeros is none.
typedef struct {
    Run *run;
    int64_t first;
    int64_t count;
} Span;

static inline bool column_holds_strings(const Column *column) {
    return !column->dtype && !column->holds_objects;
}

size_t column_cell_bytes(const Column *column);
size_t column_element_bytes(const Column *column);
Column column_from(Column column, int64_t element); // starting at that one
ShortText column_text(const Column *column);        // "float32[2,3]"

static inline Column span_column(Span span, int column) {
    return column_from(span.run->columns.at[column], span.first);
}

// Gives the column zeros, or empty strings, for `count` elements.
bool column_allocate(Arena *arena, Column *column, int64_t count, Error *error);

// Replaces its cells by copies in the arena, which then keeps their strings and objects too.
bool column_copy(Arena *arena, Column *column, int64_t count, Error *error);

Run *run_create(int64_t count); // with no columns
void run_add(Run *run, Column column);
void run_add_object(Run *run, void *object); // to a run of one element; takes over the reference
void run_join(Run *run, Span span);          // adds its columns, and keeps them alive
Run *run_over(Span span, int64_t count);     // a new one, likewise
Span span_of(Run *run);                      // takes over the reference; NULL gives no elements
Span span_retain(Span span);
void span_clear(Span *span);

// Its first element, which must be one int64. `role` is for the message.
bool span_integer(Span span, const char *role, int64_t *value, Error *error);

// Of the tensor that TensorFlow has in an object's place.
Dims object_shape(const Object *object);

// The memory of its first element, with that of its strings.
int64_t span_weight(Span span);

// Fails if a stage that holds so many bytes is out of proportion to the machine.
bool check_held_bytes(int64_t bytes, const char *holder, Error *error);

// Copies elements into a new run. All zeros is an empty one.
typedef struct {
    Run *run;
    int64_t capacity;
    int64_t bytes;
} Collector;

static inline int64_t collector_count(const Collector *collector) {
    return collector->run ? collector->run->count : 0;
}

bool collector_is_full(const Collector *collector, int64_t wanted);
bool collector_fits(const Collector *collector, Columns columns); // they have its types and shapes
bool collector_add(Collector *collector, Columns columns, int64_t first, int64_t count,
                   Error *error);
Span collector_finish(Collector *collector); // and empties it
void collector_clear(Collector *collector);
