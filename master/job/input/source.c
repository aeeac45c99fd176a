#include "master/job/input/source.h"

#include "common/base/memory.h"
#include "master/job/input/stream.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct Source {
    Arena *arena;
    const Dataset *dataset;
    LIST(Stream *) streams;
    Stream **stream_of; // by input
    int *selection_of;
    int64_t rows; // that have been read
};

static _Atomic int64_t activity;

int64_t source_activity(void) {
    return activity;
}

void source_note_activity(void) {
    activity++;
}

static Stream *stream_for(Source *source, const Input *input) {
    for (int i = 0; is_csv_path(input->files) && i < source->streams.count; i++)
        if (strcmp(source->streams.at[i]->inputs.at[0]->files, input->files) == 0)
            return source->streams.at[i];
    Stream *stream = ARENA_NEW(source->arena, Stream);
    LIST_PUSH(source->arena, &source->streams, stream);
    return stream;
}

Source *source_open(const Dataset *dataset, Error *error) {
    Arena *arena = arena_create();
    int count = dataset->inputs.count;
    g_autoptr(Source) source = ARENA_NEW(arena, Source);
    *source = (Source){arena, dataset, .stream_of = ARENA_ARRAY(arena, Stream *, count),
                       .selection_of = ARENA_ARRAY(arena, int, count)};
    for (int i = 0; i < count; i++) {
        Stream *stream = source->stream_of[i] = stream_for(source, &dataset->inputs.at[i]);
        source->selection_of[i] = stream->inputs.count;
        LIST_PUSH(arena, &stream->inputs, &dataset->inputs.at[i]);
    }
    for (int i = 0; i < source->streams.count; i++)
        if (!stream_open(source->streams.at[i], arena, dataset->empty, error))
            return NULL;
    return g_steal_pointer(&source);
}

void source_close(Source *source) {
    for (int i = 0; i < source->streams.count; i++)
        stream_close(source->streams.at[i]);
    arena_free(source->arena);
}

Dims source_row_shape(const Source *source, int input) {
    return source->stream_of[input]->row_shapes[source->selection_of[input]];
}

Names source_column_names(const Source *source, int input, Arena *arena) {
    return stream_column_names(source->stream_of[input], source->selection_of[input], arena);
}

// Makes the text of some of a block's strings last as long as the arena.
static bool keep_text(RowBlock *block, Bytes *strings, int64_t count, Arena *arena, Error *error) {
    if (block->is_mostly_text) {
        block_share(block, arena);
        return true;
    }
    size_t bytes = 0;
    for (int64_t i = 0; i < count; i++)
        bytes += strings[i].length;
    char *text = memory_allocate((int64_t)bytes, error);
    arena_adopt(arena, text, free);
    for (int64_t i = 0; text && i < count; text += strings[i++].length)
        strings[i] = (Bytes){text, bytes_put(text, strings[i])};
    return text != NULL;
}

// The first `rows` that wait in the input's stream.
static void *copy_rows(const Source *source, int input, int64_t rows, Arena *arena, Error *error) {
    const Stream *stream = source->stream_of[input];
    DType dtype = source->dataset->inputs.at[input].dtype;
    int64_t elements = dims_product(source_row_shape(source, input));
    int64_t row_bytes = elements * element_bytes(dtype);
    void *room = memory_allocate(rows * row_bytes, error);
    if (!room)
        return NULL;
    arena_adopt(arena, room, free);
    char *next = room;
    int64_t first = stream->taken, left = rows;
    for (const GList *link = stream->blocks.head; left > 0; link = link->next, first = 0) {
        RowBlock *block = link->data;
        const char *from = block->data[source->selection_of[input]];
        int64_t count = MIN(left, block->rows - first);
        memcpy(next, from + first * row_bytes, (size_t)(count * row_bytes));
        if (dtype == DTYPE_NONE && !keep_text(block, (Bytes *)next, count * elements, arena, error))
            return NULL;
        next += count * row_bytes;
        left -= count;
    }
    return room;
}

// How many rows, up to those wanted, now wait in every stream.
static bool gather(Source *source, int64_t wanted, int64_t *rows, Error *error) {
    const Stream *shortest = source->streams.at[0], *longest = shortest;
    if (source->dataset->is_abandoned && *source->dataset->is_abandoned)
        return FAIL(error, ERROR_CANCELLED, "the rows are no longer wanted");
    for (int i = 0; i < source->streams.count; i++) {
        Stream *stream = source->streams.at[i];
        if (!stream_fill(stream, wanted, error))
            return false;
        shortest = stream->waiting < shortest->waiting ? stream : shortest;
        longest = stream->waiting > longest->waiting ? stream : longest;
    }
    *rows = MIN(wanted, shortest->waiting);
    return *rows == MIN(wanted, longest->waiting) ||
           FAIL(error, ERROR_INVALID, "%s ends after %" PRId64 " rows, but %s has more",
                shortest->inputs.at[0]->files, source->rows + *rows, longest->inputs.at[0]->files);
}

static void drop_rows(Source *source, int64_t rows) {
    for (int i = 0; i < source->streams.count; i++)
        stream_drop(source->streams.at[i], rows);
    source->rows += rows;
}

static bool pass_over(Source *source, int64_t wanted, int64_t *rows, Error *error) {
    *rows = 0;
    for (int64_t step = 1; step > 0 && *rows < wanted; *rows += step) {
        if (!gather(source, 1, &step, error))
            return false;
        step = wanted - *rows;
        for (int i = 0; i < source->streams.count; i++)
            step = MIN(step, source->streams.at[i]->waiting);
        drop_rows(source, step);
    }
    return true;
}

bool source_read(Source *source, int64_t wanted, Arena *arena, void **data, int64_t *rows,
                 Error *error) {
    if (!arena)
        return pass_over(source, wanted, rows, error);
    if (!gather(source, wanted, rows, error))
        return false;
    for (int i = 0; i < source->dataset->inputs.count; i++) {
        data[i] = copy_rows(source, i, *rows, arena, error);
        if (!data[i])
            return false;
    }
    drop_rows(source, *rows);
    return true;
}

double source_fraction(const Source *source) {
    return stream_fraction(source->streams.at[0]);
}
