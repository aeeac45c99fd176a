// The caller's thread reads the file and cuts it into chunks of whole rows. A pool converts those.
#include "common/formats/csv/convert.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum {
    CHUNK_BYTES = 512 << 10,
    LONGEST_ROW = 64 << 20,
    MOST_THREADS = 16,
    CHUNKS_PER_THREAD = 3,
};

typedef struct {
    GString *text;
    bool ends_file;
    RowBlock block;
    int64_t lines;
    bool is_done;
    bool ok;
    Error error;
} Chunk;

struct CsvReader {
    Arena *arena;
    const char *path;
    const CsvRequest *request;
    gzFile file;
    GString *unread;
    GString *spare; // a finished chunk's text, whose pages need not be faulted in again
    bool at_end;    // the rest of the file is in `unread`
    Heading heading;
    int64_t line; // on which the oldest chunk begins

    GThreadPool *pool;
    GQueue chunks;
    GMutex lock; // for is_done
    GCond done;
};

static void convert_chunk(void *data, void *context) {
    Chunk *chunk = data;
    CsvReader *reader = context;
    chunk->ok = convert_rows((Bytes){chunk->text->str, chunk->text->len}, chunk->ends_file,
                             &reader->heading, reader->request, &chunk->block, &chunk->lines,
                             &chunk->error);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&reader->lock);
    chunk->is_done = true;
    g_cond_signal(&reader->done);
}

static void chunk_free(void *data) {
    Chunk *chunk = data;
    if (chunk->text)
        g_string_free(chunk->text, true);
    g_clear_pointer(&chunk->block.arena, arena_free);
    g_free(chunk);
}

// Doubles what is unread, if that is more than a chunk, so that a long row takes linear time.
static bool read_more(CsvReader *reader, Error *error) {
    GString *unread = reader->unread;
    size_t had = unread->len, wanted = MAX(had, CHUNK_BYTES);
    if (had > LONGEST_ROW)
        return FAIL(error, ERROR_INVALID, "the row is longer than %d MiB, or has an unclosed quote",
                    LONGEST_ROW >> 20);
    g_string_set_size(unread, had + wanted);
    int got = gzread(reader->file, unread->str + had, (unsigned)wanted);
    g_string_set_size(unread, had + (size_t)MAX(got, 0));
    reader->at_end = got < (int)wanted;
    int status = Z_OK;
    gzerror(reader->file, &status);
    if (status == Z_ERRNO)
        return FAIL_ERRNO(error, "cannot read");
    return status == Z_OK || FAIL(error, ERROR_DAMAGED, "the gzip file is truncated or damaged");
}

// Takes the whole rows from what is unread. With none left, the chunk gets no text.
static bool cut_chunk(CsvReader *reader, Chunk *chunk) {
    for (;;) {
        GString *unread = reader->unread;
        size_t length = reader->at_end ? unread->len
                                       : measure_rows((Bytes){unread->str, unread->len},
                                                      reader->heading.punctuation);
        if (length > 0) {
            GString *rest = reader->spare ? g_steal_pointer(&reader->spare) : g_string_new("");
            reader->unread = g_string_append_len(g_string_truncate(rest, 0), unread->str + length,
                                                 (gssize)(unread->len - length));
            chunk->ends_file = reader->at_end && reader->unread->len == 0;
            chunk->text = g_string_truncate(unread, length);
            chunk->block = (RowBlock){arena_create(), .position = gzoffset(reader->file)};
        }
        if (length > 0 || reader->at_end)
            return true;
        if (!read_more(reader, &chunk->error))
            return false;
    }
}

// The chunk that marks the end, or a failure, is the last.
static void read_ahead(CsvReader *reader) {
    guint most = (guint)g_thread_pool_get_max_threads(reader->pool) * CHUNKS_PER_THREAD;
    for (Chunk *last = g_queue_peek_tail(&reader->chunks);
         reader->chunks.length < most && (!last || last->text);) {
        last = g_new0(Chunk, 1);
        last->ok = cut_chunk(reader, last);
        last->is_done = !last->text;
        g_queue_push_tail(&reader->chunks, last);
        if (last->text)
            g_thread_pool_push(reader->pool, last, NULL);
    }
}

bool csv_read(CsvReader *reader, RowBlock *block, Error *error) {
    read_ahead(reader);
    Chunk *chunk = g_queue_pop_head(&reader->chunks);
    g_mutex_lock(&reader->lock);
    while (!chunk->is_done)
        g_cond_wait(&reader->done, &reader->lock);
    g_mutex_unlock(&reader->lock);
    reader->line += chunk->lines;
    bool ok = chunk->ok;
    if (ok) {
        *block = chunk->block;
        chunk->block.arena = NULL;
    } else {
        *error = chunk->error;
    }
    if (!reader->spare)
        reader->spare = g_steal_pointer(&chunk->text);
    chunk_free(chunk);
    return ok || FAIL_IN(error, "%s: line %" PRId64, reader->path, reader->line);
}

static bool open_file(CsvReader *reader, Error *error) {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    int descriptor = open(reader->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return FAIL_ERRNO(error, "cannot open it");
    reader->file = gzdopen(descriptor, "rb");
    return S_ISREG(status.st_mode) || FAIL(error, ERROR_INVALID, "it is not an ordinary file");
}

static bool read_heading(CsvReader *reader, Error *error) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    GString *unread = reader->unread;
    // A header and a row must both be in sight, however wide they are.
    const char *first_end = NULL, *last_end = NULL;
    while (!reader->at_end && first_end == last_end) {
        if (!read_more(reader, error))
            return false;
        char line_end = memchr(unread->str, '\n', unread->len) ? '\n' : '\r';
        first_end = memchr(unread->str, line_end, unread->len);
        last_end = memrchr(unread->str, line_end, unread->len);
    }
    size_t length = reader->at_end ? unread->len : (size_t)(last_end - unread->str) + 1;
    size_t skipped = g_str_has_prefix(unread->str, byte_order_mark) ? strlen(byte_order_mark) : 0;
    if (!heading_read(reader->arena, (Bytes){unread->str + skipped, length - skipped},
                      reader->request, &reader->heading, error))
        return false;
    g_string_erase(unread, 0, (gssize)(skipped + reader->heading.data_offset));
    reader->line = reader->heading.data_line;
    return true;
}

CsvReader *csv_open(const char *path, const CsvRequest *request, Error *error) {
    Arena *arena = arena_create();
    g_autoptr(CsvReader) reader = ARENA_NEW(arena, CsvReader);
    *reader = (CsvReader){arena, path, request, .unread = g_string_new("")};
    if (!open_file(reader, error) || !read_heading(reader, error)) {
        error_add_context(error, "%s", path);
        return NULL;
    }
    cpu_set_t cores;
    int threads =
        sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : MOST_THREADS;
    reader->pool = g_thread_pool_new(convert_chunk, reader,
                                     reader->at_end ? 1 : MIN(threads, MOST_THREADS), true, NULL);
    return g_steal_pointer(&reader);
}

void csv_close(CsvReader *reader) {
    if (reader->pool)
        g_thread_pool_free(reader->pool, true, true);
    g_queue_clear_full(&reader->chunks, chunk_free);
    g_string_free(reader->unread, true);
    if (reader->spare)
        g_string_free(reader->spare, true);
    if (reader->file)
        gzclose(reader->file);
    arena_free(reader->arena);
}

int csv_width(const CsvReader *reader, int selection) {
    return reader->heading.columns[selection].count;
}

const char *csv_name(Arena *arena, const CsvReader *reader, int selection, int column) {
    return heading_name(arena, &reader->heading, reader->heading.columns[selection].at[column]);
}
