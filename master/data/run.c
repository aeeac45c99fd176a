#include "master/data/run.h"

#include "common/base/memory.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    SHARE_OF_MACHINE = 4, // one stage may hold a quarter of its memory
    SMALL_BYTES = 4096,
    FIRST_CAPACITY = 32,
};

size_t column_cell_bytes(const Column *column) {
    if (column->dtype)
        return (size_t)dtype_bytes(column->dtype);
    return column->holds_objects ? sizeof(Object *) : sizeof(Bytes);
}

static int64_t cells_in_element(const Column *column) {
    int64_t count = 1;
    for (int axis = 0; axis < column->shape.rank; axis++)
        count *= column->shape.at[axis];
    return count;
}

size_t column_element_bytes(const Column *column) {
    return column_cell_bytes(column) * (size_t)cells_in_element(column);
}

Column column_from(Column column, int64_t element) {
    column.cells = (char *)column.cells + (size_t)element * column_element_bytes(&column);
    return column;
}

ShortText column_text(const Column *column) {
    if (column->dtype)
        return type_text((Type){column->dtype, column->shape});
    ShortText out;
    g_snprintf(out.text, sizeof out.text, "%s%s", column->holds_objects ? "variant" : "string",
               dims_text(column->shape).text);
    return out;
}

bool check_held_bytes(int64_t bytes, const char *holder, Error *error) {
    static int64_t limit;
    limit = limit ? limit : memory_of_machine() / SHARE_OF_MACHINE;
    return bytes <= limit ||
           FAIL(error, ERROR_EXHAUSTED,
                "%s needs more than %" PRId64 " MB, a quarter of the master's memory", holder,
                limit >> 20);
}

static bool reserve(Arena *arena, Column *column, int64_t count, Error *error) {
    if (!type_check((Type){DTYPE_U8, column->shape}, error))
        return false;
    int64_t bytes;
    if (__builtin_mul_overflow((int64_t)column_element_bytes(column), count, &bytes))
        bytes = INT64_MAX;
    if (bytes <= SMALL_BYTES) {
        column->cells = arena_allocate(arena, (size_t)bytes);
        return true;
    }
    column->cells =
        check_held_bytes(bytes, "a tensor", error) ? memory_allocate(bytes, error) : NULL;
    if (column->cells)
        arena_adopt(arena, column->cells, free);
    return column->cells != NULL;
}

bool column_allocate(Arena *arena, Column *column, int64_t count, Error *error) {
    if (!reserve(arena, column, count, error))
        return false;
    memset(column->cells, 0, column_element_bytes(column) * (size_t)count);
    int64_t strings = column_holds_strings(column) ? cells_in_element(column) * count : 0;
    for (int64_t i = 0; i < strings; i++)
        ((Bytes *)column->cells)[i].data = "";
    return true;
}

// Returns how many bytes the copies take.
static int64_t copy_elements(Arena *arena, void *into, const Column *from, int64_t first,
                             int64_t count) {
    int64_t cells = cells_in_element(from) * count;
    size_t element = column_element_bytes(from), bytes = element * (size_t)count;
    bytes_put(into, (Bytes){(const char *)from->cells + element * (size_t)first, bytes});
    for (int64_t i = 0; from->holds_objects && i < cells; i++)
        object_keep(arena, ((Object **)into)[i]);
    for (int64_t i = 0; column_holds_strings(from) && i < cells; i++) {
        Bytes *text = (Bytes *)into + i;
        *text = bytes_copy(arena, text->data, text->length);
        bytes += text->length;
    }
    return (int64_t)bytes;
}

bool column_copy(Arena *arena, Column *column, int64_t count, Error *error) {
    Column source = *column;
    if (!reserve(arena, column, count, error))
        return false;
    copy_elements(arena, column->cells, &source, 0, count);
    return true;
}

Run *run_create(int64_t count) {
    Run *run = object_create(OBJECT_RUN, sizeof(Run));
    run->count = count;
    return run;
}

void run_add(Run *run, Column column) {
    LIST_PUSH(run->object.arena, &run->columns, column);
}

void run_add_object(Run *run, void *object) {
    object_leave(run->object.arena, object);
    run_add(run, (Column){.holds_objects = true,
                          .cells = arena_copy(run->object.arena, (void *)&object, sizeof object)});
}

void run_join(Run *run, Span span) {
    object_keep(run->object.arena, span.run);
    for (int i = 0; i < span.run->columns.count; i++)
        run_add(run, span_column(span, i));
}

Run *run_over(Span span, int64_t count) {
    Run *run = run_create(count);
    run_join(run, span);
    return run;
}

Span span_of(Run *run) {
    return (Span){run, 0, run ? run->count : 0};
}

Span span_retain(Span span) {
    if (span.run)
        object_retain(span.run);
    return span;
}

void span_clear(Span *span) {
    object_release(span->run);
    *span = (Span){0};
}

bool span_integer(Span span, const char *role, int64_t *value, Error *error) {
    const Column *only = span.run->columns.count == 1 ? span.run->columns.at : NULL;
    if (!only || only->dtype != DTYPE_I64 || cells_in_element(only) != 1)
        return FAIL(error, ERROR_INVALID, "%s must be one int64", role);
    *value = ((const int64_t *)only->cells)[span.first];
    return true;
}

Dims object_shape(const Object *object) {
    if (object->kind == OBJECT_SPARSE)
        return DIMS(((const Run *)object)->columns.count);
    if (object->kind != OBJECT_RUN)
        return NO_DIMS;
    const Column *column = ((const Run *)object)->columns.at;
    return cells_in_element(column) == 0
               ? column->shape
               : dims_join(column->shape, object_shape(*(Object **)column->cells));
}

int64_t span_weight(Span span) {
    size_t bytes = 0;
    for (int i = 0; i < span.run->columns.count; i++) {
        const Column *column = &span.run->columns.at[i];
        int64_t cells = column_holds_strings(column) ? cells_in_element(column) : 0;
        bytes += column_element_bytes(column);
        for (int64_t cell = 0; cell < cells; cell++)
            bytes += ((const Bytes *)column->cells)[span.first * cells + cell].length;
    }
    return (int64_t)bytes;
}

bool collector_is_full(const Collector *collector, int64_t wanted) {
    return collector_count(collector) >= MIN(wanted, RUN_ELEMENTS) || collector->bytes >= RUN_BYTES;
}

static bool are_alike(const Column *a, const Column *b) {
    bool alike = a->dtype == b->dtype && a->holds_objects == b->holds_objects &&
                 a->shape.rank == b->shape.rank;
    for (int axis = 0; alike && axis < a->shape.rank; axis++)
        alike = a->shape.at[axis] == b->shape.at[axis];
    return alike;
}

static bool check_fit(Columns own, Columns given, Error *error) {
    if (own.count != given.count)
        return error && FAIL(error, ERROR_INVALID, "one element has %d components, and another %d",
                             own.count, given.count);
    for (int i = 0; i < own.count; i++)
        if (!are_alike(&own.at[i], &given.at[i]))
            return error && FAIL(error, ERROR_INVALID,
                                 "component %d is %s in one element, and %s in another", i,
                                 column_text(&own.at[i]).text, column_text(&given.at[i]).text);
    return true;
}

bool collector_fits(const Collector *collector, Columns columns) {
    return !collector->run || check_fit(collector->run->columns, columns, NULL);
}

static void free_cells(void *data) {
    const Run *run = data;
    for (int i = 0; i < run->columns.count; i++)
        g_free(run->columns.at[i].cells);
}

static void start_run(Collector *collector, Columns columns) {
    Run *run = collector->run = run_create(0);
    run->columns = (Columns){ARENA_ARRAY(run->object.arena, Column, columns.count), columns.count,
                             columns.count};
    for (int i = 0; i < columns.count; i++) {
        run->columns.at[i] = columns.at[i];
        run->columns.at[i].cells = NULL;
    }
    arena_adopt(run->object.arena, run, free_cells);
}

static bool grow(Collector *collector, int64_t needed, Error *error) {
    Columns columns = collector->run->columns;
    size_t element = 1;
    for (int i = 0; i < columns.count; i++)
        element += column_element_bytes(&columns.at[i]);
    int64_t least = element < SMALL_BYTES ? FIRST_CAPACITY : 1;
    int64_t capacity = MAX(needed, MAX(2 * collector->capacity, least));
    for (int i = 0; i < columns.count; i++) {
        void *cells = g_try_realloc_n(columns.at[i].cells, (size_t)capacity,
                                      MAX(column_element_bytes(&columns.at[i]), 1));
        if (!cells)
            return FAIL(error, ERROR_EXHAUSTED, "the master has no memory for %" PRId64 " elements",
                        needed);
        columns.at[i].cells = cells;
    }
    collector->capacity = capacity;
    return true;
}

bool collector_add(Collector *collector, Columns columns, int64_t first, int64_t count,
                   Error *error) {
    if (!collector->run)
        start_run(collector, columns);
    Run *run = collector->run;
    if (!check_fit(run->columns, columns, error) ||
        !check_held_bytes(collector->bytes, "a batch", error) ||
        (run->count + count > collector->capacity && !grow(collector, run->count + count, error)))
        return false;
    for (int i = 0; i < columns.count; i++) {
        size_t offset = (size_t)run->count * column_element_bytes(&columns.at[i]);
        collector->bytes +=
            copy_elements(run->object.arena, (char *)run->columns.at[i].cells + offset,
                          &columns.at[i], first, count);
    }
    run->count += count;
    return true;
}

Span collector_finish(Collector *collector) {
    Span span = span_of(collector->run);
    *collector = (Collector){0};
    return span;
}

void collector_clear(Collector *collector) {
    Span dropped = collector_finish(collector);
    span_clear(&dropped);
}
