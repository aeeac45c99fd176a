#include "master/job/results.h"

#include "common/formats/npy_header.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <isa-l/crc.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

// At a time.
enum {
    CHECKED_BYTES = 1 << 18,
    SYNCED_BYTES = 1 << 26,
};

typedef struct {
    FILE *stream;    // NULL until it has rows
    ResultMark mark; // the latest
    Type row;        // of a .npy file
} Growing;

struct Results {
    const Session *session;
    const Request *request;
    ResultFiles files;
    Growing *growing; // by file
    Type *rows;       // by fetch, for those that have rows
    bool *has_rows;
    bool is_classified;
};

Results *results_create(const Session *session, const Request *request, ResultFiles files) {
    size_t fetches = (size_t)request->fetches.count;
    Results results = {session,
                       request,
                       files,
                       g_new0(Growing, (size_t)files.count),
                       g_new0(Type, fetches),
                       g_new0(bool, fetches)};
    return g_memdup2(&results, sizeof results);
}

void results_free(Results *results) {
    for (int i = 0; i < results->files.count; i++)
        if (results->growing[i].stream && results->files.at[i].path)
            fclose(results->growing[i].stream);
    g_free(results->growing);
    g_free(results->rows);
    g_free(results->has_rows);
    g_free(results);
}

bool results_have_rows(const Results *results, int fetch) {
    return results->has_rows[fetch];
}

static int64_t rows_fed(const Batch *batch) {
    return type_rows(batch->feeds.at[0].type);
}

// The step as imported for one more row, or NULL if it cannot be.
static Program *import_longer(const Results *results, const Batch *batch, Arena *arena) {
    Request longer = batch_request(batch, *results->request);
    Error error;
    for (int i = 0; i < batch->feeds.count; i++) {
        Feed *feed = &longer.feeds.at[i];
        feed->type.shape.at[0]++;
        if (feed->strings && !(feed->strings = strings_create(arena, feed->type.shape, &error)))
            return NULL;
    }
    return session_import(results->session, &longer, &error);
}

// A result may have as many rows as the batch by chance, so a longer batch is asked about too.
static void classify(Results *results, const Call *call, const Batch *batch) {
    g_autoptr(Arena) arena = arena_create();
    g_autoptr(Program) longer = import_longer(results, batch, arena);
    for (int fetch = 0, output = 0; fetch < results->request->fetches.count; fetch++, output++) {
        Dims shape = call_fetch_shape(call, fetch);
        results->has_rows[fetch] = shape.rank > 0 && shape.at[0] == rows_fed(batch);
        while (longer && longer->outputs.at[output].kind != PORT_FETCH)
            output++;
        if (longer && !call_fetches_strings(call, fetch))
            results->has_rows[fetch] &=
                type_rows(longer->main->results.at[output]->type) > rows_fed(batch);
    }
}

static bool gather_parts(Results *results, const ResultFile *file, const Call *call,
                         const Batch *batch, Parts *parts, Error *error) {
    for (int i = 0; i < file->fetches.count; i++) {
        int fetch = file->fetches.at[i];
        if (file->path && results->has_rows[fetch] != results->has_rows[file->fetches.at[0]])
            return FAIL(error, ERROR_INVALID, "%s cannot hold both results for each row and others",
                        file->path);
        if (!results->has_rows[fetch])
            continue;
        Part part;
        if (!fetch_part(call, results->request, fetch, batch->arena, &part, error))
            return false;
        if (!results->is_classified)
            results->rows[fetch] = type_of_row(part.type);
        if (type_rows(part.type) != rows_fed(batch) ||
            !type_equal(type_of_row(part.type), results->rows[fetch]))
            return FAIL(error, ERROR_INVALID,
                        "'%s' has the shape %s for %" PRId64 " rows, where each row had %s before",
                        part.name, dims_text(part.type.shape).text, rows_fed(batch),
                        dims_text(results->rows[fetch].shape).text);
        LIST_PUSH(batch->arena, parts, part);
    }
    return true;
}

static GString *npy_header_for(const Growing *growing, int64_t rows) {
    return npy_format_header((Type){growing->row.dtype, dims_join(DIMS(rows), growing->row.shape)});
}

static bool is_table(const ResultFile *file) {
    return !file->path || is_csv_path(file->path);
}

static bool begin_file(Growing *growing, const ResultFile *file, Parts parts, const Batch *batch,
                       Error *error) {
    growing->row = type_of_row(parts.at[0].type);
    if (!is_table(file) && (growing->row.dtype == DTYPE_NONE || type_bytes(growing->row) == 0))
        return FAIL(error, ERROR_INVALID, "with --batch, write '%s' to a .csv file, not to %s",
                    parts.at[0].name, file->path);
    bool is_new = growing->mark.length == 0;
    growing->stream = file->path ? fopen(file->working, is_new ? "w+e" : "r+e") : stdout;
    if (!growing->stream || (!is_new && fseeko(growing->stream, 0, SEEK_END) != 0))
        return result_cannot_be_written(file, error);
    if (is_new && is_table(file)) {
        table_write_header(parts, batch->kept_names, growing->stream);
    } else if (is_new) {
        g_autoptr(GString) header = npy_header_for(growing, 0);
        fwrite(header->str, 1, header->len, growing->stream);
        growing->mark.start = (int64_t)header->len;
    }
    return true;
}

static bool append_to(Results *results, int position, const Call *call, const Batch *batch,
                      Error *error) {
    const ResultFile *file = &results->files.at[position];
    Growing *growing = &results->growing[position];
    Parts parts = {0};
    if (batch->kept && is_table(file))
        LIST_PUSH(batch->arena, &parts,
                  ((Part){"", {DTYPE_NONE, batch->kept->shape}, batch->kept->at}));
    int kept = parts.count;
    if (!gather_parts(results, file, call, batch, &parts, error))
        return false;
    if (parts.count == kept)
        return true;
    if (!growing->stream && !begin_file(growing, file, parts, batch, error))
        return false;
    if (is_table(file))
        table_write_lines(parts, batch->rows, growing->stream);
    else
        fwrite(parts.at[0].data, (size_t)type_bytes(growing->row), (size_t)batch->rows,
               growing->stream);
    return !ferror(growing->stream) || result_cannot_be_written(file, error);
}

bool results_append(Results *results, const Call *call, const Batch *batch, bool prints,
                    Error *error) {
    if (!results->is_classified)
        classify(results, call, batch);
    for (int i = 0; i < results->files.count; i++) {
        const ResultFile *file = &results->files.at[i];
        for (int j = 0; !file->path && !prints && j < file->fetches.count; j++)
            results->has_rows[file->fetches.at[j]] = false;
        if (!append_to(results, i, call, batch, error))
            return false;
    }
    results->is_classified = true;
    return true;
}

static bool sync_file(const ResultFile *file, const Growing *growing) {
    FILE *stream = growing->stream;
    if (fflush(stream) != 0)
        return false;
    if (!file->path)
        return true;
    if (!is_table(file)) {
        g_autoptr(GString) empty = npy_header_for(growing, 0);
        int64_t rows = (ftello(stream) - (int64_t)empty->len) / type_bytes(growing->row);
        g_autoptr(GString) header = npy_header_for(growing, rows);
        if (pwrite(fileno(stream), header->str, header->len, 0) != (ssize_t)header->len)
            return false;
    }
    // In pieces, so that a slow disk is not taken for a dead one.
    for (int64_t at = growing->mark.length; at < ftello(stream); at += SYNCED_BYTES)
        if (sync_file_range(fileno(stream), at, SYNCED_BYTES,
                            SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER) != 0 &&
            errno != ENOSYS)
            return false;
    return fsync(fileno(stream)) == 0;
}

// Reads the bytes that lie between the mark and `length`. Fails if the file ends sooner.
static bool advance_mark(ResultMark *mark, FILE *stream, int64_t length) {
    g_autofree unsigned char *bytes = g_malloc(CHECKED_BYTES);
    for (mark->length = MAX(mark->length, mark->start); mark->length < length;) {
        size_t wanted = (size_t)MIN(length - mark->length, CHECKED_BYTES);
        errno = EIO;
        ssize_t got = pread(fileno(stream), bytes, wanted, mark->length);
        if (got <= 0)
            return false;
        mark->crc = crc32_gzip_refl(mark->crc, bytes, (uint64_t)got);
        mark->length += got;
    }
    return true;
}

bool results_sync(Results *results, ResultMark *marks, Error *error) {
    for (int i = 0; i < results->files.count; i++) {
        const ResultFile *file = &results->files.at[i];
        Growing *growing = &results->growing[i];
        FILE *stream = growing->stream;
        if (stream &&
            (!sync_file(file, growing) ||
             (marks && file->path && !advance_mark(&growing->mark, stream, ftello(stream)))))
            return result_cannot_be_written(file, error);
        if (marks)
            marks[i] = growing->mark;
    }
    return true;
}

// The rows are published before the last checkpoint, which may be unfinished or damaged. They are
// copied, since the file may yet prove to be another job's.
static FILE *copy_published(const ResultFile *file, int64_t length) {
    int published = open(file->path, O_RDONLY | O_CLOEXEC);
    if (published < 0)
        return NULL;
    FILE *copy = fopen(file->working, "w+e");
    for (ssize_t sent = 1; copy && length > 0 && sent > 0; length -= sent)
        sent = sendfile(fileno(copy), published, NULL, (size_t)MIN(length, SYNCED_BYTES));
    close(published);
    if (copy && fsync(fileno(copy)) != 0)
        g_clear_pointer(&copy, fclose);
    return copy;
}

static bool go_back_to(const ResultFile *file, ResultMark mark, Error *error) {
    FILE *stream = file->working ? fopen(file->working, "r+e") : NULL;
    if (!stream && file->working && errno == ENOENT)
        stream = copy_published(file, mark.length);
    if (!stream)
        return FAIL(error, ERROR_NOT_FOUND, "the rows that were written for %s are gone",
                    file->path ? file->path : "a fetch");
    ResultMark found = {.start = mark.start};
    bool is_same = fseeko(stream, 0, SEEK_END) == 0 && ftello(stream) >= mark.length &&
                   advance_mark(&found, stream, mark.length) && found.crc == mark.crc &&
                   ftruncate(fileno(stream), mark.length) == 0;
    fclose(stream);
    return is_same || FAIL(error, ERROR_DAMAGED,
                           "%s no longer has the rows that were written to it", file->working);
}

bool results_resume(Results *results, const ResultMark *marks, Error *error) {
    for (int i = 0; i < results->files.count; i++)
        if (marks[i].length > 0 && !go_back_to(&results->files.at[i], marks[i], error))
            return false;
    for (int i = 0; i < results->files.count; i++)
        results->growing[i].mark = marks[i];
    return true;
}
