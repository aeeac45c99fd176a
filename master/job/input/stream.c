#include "master/job/input/stream.h"

#include "common/formats/npy_strings.h"
#include "master/job/input/source.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

enum {
    NPY_BLOCK_BYTES = 1 << 20
};

static int64_t file_bytes(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : 0;
}

static const char *open_path(const Stream *stream) {
    return stream->paths.at[stream->next_path - 1];
}

// The columns take the input's rank. One size that it leaves open takes up what the others leave.
static bool shape_columns(const Input *input, int columns, Dims *row, Error *error) {
    PartialShape declared = input->declared;
    if (!declared.has_rank) {
        *row = columns == 1 && input->name ? NO_DIMS : DIMS(columns);
        return true;
    }
    *row = dims_slice(declared.dims, MIN(1, declared.dims.rank), declared.dims.rank);
    int open = dims_find(*row, -1);
    double known = 1;
    for (int axis = 0; axis < row->rank; axis++)
        known *= axis == open ? 1 : (double)row->at[axis];
    if (open >= 0 && known >= 1 && known <= columns) {
        row->at[open] = columns / (int64_t)known;
        known *= (double)row->at[open];
    }
    return (known == columns && dims_find(*row, -1) < 0) ||
           FAIL(error, ERROR_INVALID, "%d columns do not make a row of '%s', whose shape is %s",
                columns, input->name, partial_shape_text(declared).text);
}

static bool open_npy(Stream *stream, const char *path, Dims *row, Error *error) {
    const Input *input = stream->inputs.at[0];
    if (!npy_read_header(path, &stream->npy, error))
        return false;
    Dims shape = stream->npy.type.shape;
    stream->npy_row = 0;
    *row = dims_slice(shape, MIN(1, shape.rank), shape.rank);
    if ((stream->npy.string_bytes > 0) != (input->dtype == DTYPE_NONE))
        return FAIL(error, ERROR_INVALID, "%s holds %s, which '%s' does not take", path,
                    stream->npy.string_bytes ? "strings" : "numbers", input->name);
    return shape.rank > 0 || FAIL(error, ERROR_INVALID, "%s holds a scalar, not rows", path);
}

Names stream_column_names(const Stream *stream, int input, Arena *arena) {
    Names names = {0};
    for (int i = 0; i < csv_width(stream->csv, input); i++)
        LIST_PUSH(arena, &names, csv_name(arena, stream->csv, input, i));
    return names;
}

// A range, or no list at all, could take each file's columns in another order.
static bool check_same_columns(const Stream *stream, int input, Error *error) {
    const char *listed = stream->inputs.at[input]->columns;
    g_autoptr(Arena) scratch = arena_create();
    Names first = stream->first_names[input], own = stream_column_names(stream, input, scratch);
    bool is_by_number = listed && strchr(listed, '#');
    for (int i = 0; !is_by_number && i < MIN(first.count, own.count); i++)
        if (first.at[i][0] != '#' && own.at[i][0] != '#' &&
            g_ascii_strcasecmp(first.at[i], own.at[i]) != 0)
            return FAIL(error, ERROR_INVALID,
                        "it has the column '%.60s' where %s has '%.60s'; list the columns one by "
                        "one, by name or by number",
                        own.at[i], stream->paths.at[0], first.at[i]);
    return true;
}

// Gives each input's shape of a row.
static bool open_csv(Stream *stream, const char *path, Dims *rows, Error *error) {
    g_clear_pointer(&stream->csv, csv_close);
    stream->csv = csv_open(path, &stream->request, error);
    for (int i = 0; stream->csv && i < stream->inputs.count; i++) {
        if (stream->next_path == 1)
            stream->first_names[i] = stream_column_names(stream, i, stream->arena);
        if (!shape_columns(stream->inputs.at[i], csv_width(stream->csv, i), &rows[i], error) ||
            (stream->next_path > 1 && !check_same_columns(stream, i, error)))
            return FAIL_IN(error, "%s", path);
    }
    return stream->csv != NULL;
}

static bool open_next(Stream *stream, Error *error) {
    bool is_first = stream->next_path == 0;
    stream->earlier_bytes += is_first ? 0 : file_bytes(open_path(stream));
    const char *path = stream->paths.at[stream->next_path++];
    g_autofree Dims *rows = g_new0(Dims, (size_t)stream->inputs.count);
    if (!(is_csv_path(stream->inputs.at[0]->files) ? open_csv : open_npy)(stream, path, rows,
                                                                          error))
        return false;
    for (int i = 0; i < stream->inputs.count; i++) {
        if (!is_first && !dims_equal(rows[i], stream->row_shapes[i]))
            return FAIL(error, ERROR_INVALID, "%s has rows of the shape %s, but %s has %s", path,
                        dims_text(rows[i]).text, stream->paths.at[0],
                        dims_text(stream->row_shapes[i]).text);
        stream->row_shapes[i] = rows[i];
    }
    return true;
}

bool stream_open(Stream *stream, Arena *arena, const char *empty, Error *error) {
    int count = stream->inputs.count;
    CsvSelection *selections = ARENA_ARRAY(arena, CsvSelection, count);
    for (int i = 0; i < count; i++)
        selections[i] = (CsvSelection){stream->inputs.at[i]->columns, stream->inputs.at[i]->dtype};
    stream->request = (CsvRequest){selections, count, empty};
    stream->arena = arena;
    stream->first_names = ARENA_ARRAY(arena, Names, count);
    stream->row_shapes = ARENA_ARRAY(arena, Dims, count);
    if (!list_files(arena, stream->inputs.at[0]->files, &stream->paths, error))
        return false;
    for (int i = 0; i < stream->paths.count; i++)
        stream->bytes += file_bytes(stream->paths.at[i]);
    return open_next(stream, error);
}

static void block_clear(void *block) {
    arena_free(((RowBlock *)block)->arena);
}

static void block_free(void *block) {
    g_atomic_rc_box_release_full(block, block_clear);
}

void block_share(RowBlock *block, Arena *arena) {
    arena_adopt(arena, g_atomic_rc_box_acquire(block), block_free);
}

void stream_close(Stream *stream) {
    g_clear_pointer(&stream->csv, csv_close);
    g_queue_clear_full(&stream->blocks, block_free);
}

static bool read_npy_strings(const Stream *stream, RowBlock *block, Error *error) {
    NpyHeader part = stream->npy;
    part.type.shape.at[0] = block->rows;
    part.data_offset += stream->npy_row * dims_product(stream->row_shapes[0]) * part.string_bytes;
    const Strings *strings = npy_read_strings(block->arena, open_path(stream), &part, error);
    block->data[0] = strings ? strings->at : NULL;
    return strings != NULL;
}

static bool read_npy_numbers(const Stream *stream, RowBlock *block, Error *error) {
    Box box = box_whole(stream->npy.type.shape);
    box.at[0] = (Range){stream->npy_row, stream->npy_row + block->rows};
    DType dtype = stream->inputs.at[0]->dtype;
    Tensor *rows = tensor_create(block->arena, (Type){dtype, box_shape(&box)}, error);
    if (!rows)
        return false;
    block->data[0] = rows->data;
    View view = view_of_box(dtype, rows->data, &box);
    return npy_read_box(open_path(stream), &stream->npy, &view, &box, error);
}

// As csv_read.
static bool read_npy(Stream *stream, RowBlock *block, Error *error) {
    const NpyHeader *header = &stream->npy;
    int64_t left = header->type.shape.at[0] - stream->npy_row;
    if (left == 0)
        return true;
    int64_t row_bytes = type_bytes((Type){header->type.dtype, stream->row_shapes[0]}) *
                        MAX(header->string_bytes, 1);
    bool is_scattered_text = header->string_bytes > 0 && header->fortran;
    int64_t rows = is_scattered_text ? left : MIN(left, NPY_BLOCK_BYTES / MAX(row_bytes, 1) + 1);
    g_autoptr(Arena) arena = arena_create();
    *block =
        (RowBlock){arena, rows, ARENA_NEW(arena, void *), (stream->npy_row + rows) * row_bytes};
    if (!(header->string_bytes > 0 ? read_npy_strings : read_npy_numbers)(stream, block, error))
        return false;
    stream->npy_row += rows;
    return g_steal_pointer(&arena);
}

bool stream_fill(Stream *stream, int64_t rows, Error *error) {
    while (stream->waiting < rows) {
        RowBlock block = {0};
        if (!(stream->csv ? csv_read(stream->csv, &block, error) : read_npy(stream, &block, error)))
            return false;
        source_note_activity();
        if (block.arena) {
            block.position += stream->earlier_bytes;
            g_queue_push_tail(&stream->blocks, g_atomic_rc_box_dup(sizeof block, &block));
            stream->waiting += block.rows;
            stream_drop(stream, 0); // one of blank lines
        } else if (stream->next_path == stream->paths.count) {
            break;
        } else if (!open_next(stream, error)) {
            return false;
        }
    }
    return true;
}

void stream_drop(Stream *stream, int64_t rows) {
    stream->waiting -= rows;
    stream->taken += rows;
    for (RowBlock *first;
         (first = g_queue_peek_head(&stream->blocks)) && stream->taken >= first->rows;) {
        stream->taken -= first->rows;
        stream->dropped_bytes = first->position;
        block_free(g_queue_pop_head(&stream->blocks));
    }
}

double stream_fraction(const Stream *stream) {
    double bytes = (double)stream->dropped_bytes;
    const RowBlock *first = stream->blocks.head ? stream->blocks.head->data : NULL;
    if (first)
        bytes += ((double)first->position - bytes) * (double)stream->taken / (double)first->rows;
    return MIN(1, bytes / (double)MAX(stream->bytes, 1));
}
