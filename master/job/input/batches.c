#include "master/job/input/batches.h"

#include "master/job/input/shuffle.h"

#include <malloc.h>
#include <signal.h>
#include <string.h>

// Waking the reader costs more than a small step, so it reads many small batches at a time.
enum {
    FEWEST_AHEAD = 2,
    MOST_AHEAD = 64,
    BYTES_AHEAD = 1 << 20,
    REUSED_BYTES = 32 << 20, // the most to which glibc would raise its own threshold
};

struct Batches {
    Dataset dataset;
    bool is_single;
    GThread *thread;

    // The thread's own.
    Position next;
    Source *source;
    Shuffler *shuffler;
    Arena *arena;
    Names kept_names;

    GMutex lock; // for the rest
    GCond changed;
    GQueue ready;
    guint room; // for so many to be ready
    bool has_ended;
    _Atomic bool is_stopping;
    bool is_stuck;
    Error error; // with a code if that is why it ended
};

void batch_free(Batch *batch) {
    if (batch->sharers-- == 0)
        arena_free(batch->arena);
}

Request batch_request(const Batch *batch, Request request) {
    Request merged = request;
    merged.feeds.at = NULL;
    merged.feeds.count = merged.feeds.capacity = 0;
    for (int i = 0; i < batch->feeds.count; i++)
        LIST_PUSH(batch->arena, &merged.feeds, batch->feeds.at[i]);
    for (int i = 0; i < request.feeds.count; i++) {
        bool is_replaced = false;
        for (int j = 0; j < batch->feeds.count; j++)
            is_replaced |= strcmp(request.feeds.at[i].name, batch->feeds.at[j].name) == 0;
        if (!is_replaced)
            LIST_PUSH(batch->arena, &merged.feeds, request.feeds.at[i]);
    }
    return merged;
}

static bool takes_only_full_batches(const Dataset *dataset) {
    for (int i = 0; i < dataset->inputs.count; i++) {
        Dims declared = dataset->inputs.at[i].declared.dims;
        if (declared.rank > 0 && declared.at[0] == dataset->batch_rows)
            return true;
    }
    return false;
}

static void *pad_rows(const Batch *batch, const void *data, int64_t row_bytes, int64_t rows,
                      Error *error) {
    Tensor *room = tensor_create(batch->arena, (Type){DTYPE_U8, DIMS(rows, row_bytes)}, error);
    if (!room)
        return NULL;
    char *next = mempcpy(room->data, data, (size_t)(batch->rows * row_bytes));
    for (int64_t row = batch->rows; row < rows; row++)
        next = mempcpy(next, data, (size_t)row_bytes);
    return room->data;
}

static bool add_input(const Batches *batches, Batch *batch, int position, void *data,
                      Error *error) {
    const Input *input = &batches->dataset.inputs.at[position];
    Dims row = source_row_shape(batches->source, position);
    int64_t rows = batch->is_padded ? batches->dataset.batch_rows : batch->rows;
    if (batch->is_padded)
        data = pad_rows(batch, data, dims_product(row) * element_bytes(input->dtype), rows, error);
    if (!data)
        return false;
    bool is_scalar = input->declared.has_rank && input->declared.dims.rank == 0 && rows == 1;
    Feed feed = {input->name, {input->dtype, is_scalar ? NO_DIMS : dims_join(DIMS(rows), row)}};
    if (input->dtype == DTYPE_NONE)
        feed.strings = arena_copy(batch->arena, &(Strings){feed.type.shape, data}, sizeof(Strings));
    else
        feed.tensor = arena_copy(batch->arena, &(Tensor){feed.type, data}, sizeof(Tensor));
    if (input->name)
        LIST_PUSH(batch->arena, &batch->feeds, feed);
    else
        batch->kept = feed.strings;
    return true;
}

static bool open_source(Batches *batches, Error *error) {
    const Dataset *dataset = &batches->dataset;
    batches->source = source_open(dataset, error);
    if (!batches->source)
        return false;
    for (int i = 0; i < dataset->inputs.count && !batches->kept_names.at; i++)
        if (!dataset->inputs.at[i].name)
            batches->kept_names = source_column_names(batches->source, i, batches->arena);
    if (dataset->shuffles) {
        batches->shuffler = shuffler_create(dataset, batches->source, error);
        return batches->shuffler != NULL;
    }
    int64_t passed = 0;
    return source_read(batches->source, batches->next.row, NULL, NULL, &passed, error);
}

// The batch has no rows at the end of an epoch.
static bool read_rows(Batches *batches, Batch *batch, void **data, Error *error) {
    int64_t wanted = batches->dataset.batch_rows;
    if (!batches->source && !open_source(batches, error))
        return false;
    if (!batches->shuffler) {
        bool ok = source_read(batches->source, wanted, batch->arena, data, &batch->rows, error);
        batch->fraction = source_fraction(batches->source);
        return ok;
    }
    int64_t rows = shuffler_rows(batches->shuffler);
    batch->rows = CLAMP(rows - batch->start.row, 0, wanted);
    batch->fraction = (double)(batch->start.row + batch->rows) / (double)MAX(rows, 1);
    return shuffler_read(batches->shuffler, batch->start, batch->rows, batch->arena, data, error);
}

// NULL at the end, and on failure.
static Batch *read_batch(Batches *batches, Error *error) {
    const Dataset *dataset = &batches->dataset;
    while (dataset->epochs == 0 || batches->next.epoch < dataset->epochs) {
        Arena *arena = arena_create();
        g_autoptr(Batch) batch = ARENA_NEW(arena, Batch);
        *batch = (Batch){arena, batches->next};
        void **data = ARENA_ARRAY(arena, void *, dataset->inputs.count);
        if (!read_rows(batches, batch, data, error))
            return NULL;
        if (batch->rows == 0 && batches->next.row == 0) {
            error_set(error, ERROR_INVALID, "%s has no rows", dataset->inputs.at[0].files);
            return NULL;
        }
        if (batch->rows == 0) {
            batches->next = (Position){batches->next.epoch + 1};
            if (!batches->shuffler)
                g_clear_pointer(&batches->source, source_close);
            continue;
        }
        batches->next.row += batch->rows;
        batch->kept_names = batches->kept_names;
        batch->is_padded = batch->rows < dataset->batch_rows && takes_only_full_batches(dataset);
        for (int i = 0; i < dataset->inputs.count; i++)
            if (!add_input(batches, batch, i, data[i], error))
                return NULL;
        return g_steal_pointer(&batch);
    }
    return NULL;
}

static guint room_for(const Batch *batch) {
    int64_t bytes = batch->kept ? strings_count(batch->kept) * element_bytes(DTYPE_NONE) : 0;
    for (const Feed *feed = batch->feeds.at; feed < batch->feeds.at + batch->feeds.count; feed++)
        bytes += feed->strings ? BYTES_AHEAD : type_bytes(feed->type);
    return (guint)CLAMP(BYTES_AHEAD / MAX(bytes, 1), FEWEST_AHEAD, MOST_AHEAD);
}

static void *read_ahead(void *data) {
    Batches *batches = data;
    for (bool more = true; more;) {
        Error error = {ERROR_NONE};
        Batch *batch = read_batch(batches, &error);
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&batches->lock);
        if (batch) {
            batches->room = room_for(batch);
            g_queue_push_tail(&batches->ready, batch);
        } else {
            batches->error = error;
        }
        batches->has_ended = !batch || batches->is_single;
        if (batches->ready.length <= 1)
            g_cond_broadcast(&batches->changed);
        while (!batches->has_ended && batches->ready.length >= batches->room &&
               !batches->is_stopping)
            g_cond_wait(&batches->changed, &batches->lock);
        more = !batches->has_ended && !batches->is_stopping;
    }
    return NULL;
}

static Batches *start_thread(Batches initial, Workers *workers) {
    Batches *batches = g_memdup2(&initial, sizeof initial);
    batches->arena = arena_create();
    batches->dataset.is_abandoned = &batches->is_stopping;
    if (workers)
        workers_pin_thread(workers, false);
    // Its pool's threads may outlive it, and must not take signals that another thread waits for.
    sigset_t all, usual;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &usual);
    batches->thread = g_thread_new("batches", read_ahead, batches);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    if (workers)
        workers_pin_thread(workers, true);
    return batches;
}

Batches *batches_start(const Dataset *dataset, Position start, Workers *workers) {
    // Otherwise each batch's memory goes back to the system, and the next faults it in again.
    mallopt(M_MMAP_THRESHOLD, REUSED_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * REUSED_BYTES);
    return start_thread((Batches){*dataset, .next = start}, workers);
}

void batches_stop(Batches *batches) {
    g_mutex_lock(&batches->lock);
    batches->is_stopping = true;
    g_cond_broadcast(&batches->changed);
    g_mutex_unlock(&batches->lock);
    // Nothing can interrupt a read from a dead file server, and the process is about to end.
    if (batches->is_stuck)
        return;
    g_thread_join(batches->thread);
    g_queue_clear_full(&batches->ready, (GDestroyNotify)batch_free);
    g_clear_pointer(&batches->shuffler, shuffler_free);
    g_clear_pointer(&batches->source, source_close);
    arena_free(batches->arena);
    g_free(batches);
}

// Time is counted in waits, so that a job that is suspended does not run out of it.
static bool await_batch(Batches *batches, Error *error) {
    double timeout = batches->dataset.timeout_seconds;
    for (int64_t idle_seconds = 0; batches->ready.length == 0 && !batches->has_ended;) {
        int64_t activity = source_activity();
        if (g_cond_wait_until(&batches->changed, &batches->lock,
                              g_get_monotonic_time() + G_USEC_PER_SEC))
            continue;
        if (workers_stop_is_asked())
            return FAIL(error, ERROR_CANCELLED, "stopped by a signal while reading %s",
                        batches->dataset.inputs.at[0].files);
        idle_seconds = source_activity() == activity ? idle_seconds + 1 : 0;
        batches->is_stuck = (double)idle_seconds > timeout + 1;
        if (batches->is_stuck)
            return FAIL(error, ERROR_TIMEOUT, "reading %s has made no progress for %g s",
                        batches->dataset.inputs.at[0].files, timeout);
    }
    if (batches->ready.length > 0 || batches->error.code == ERROR_NONE)
        return true;
    *error = batches->error;
    return false;
}

bool batches_next(Batches *batches, Batch **batch, Error *error) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&batches->lock);
    if (!await_batch(batches, error))
        return false;
    *batch = g_queue_pop_head(&batches->ready);
    if (batches->ready.length == batches->room / 2)
        g_cond_broadcast(&batches->changed);
    return true;
}

const Batch *batches_peek(Batches *batches, Arena *arena, Error *error) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&batches->lock);
    if (!await_batch(batches, error))
        return NULL;
    Batch *batch = g_queue_peek_head(&batches->ready);
    batch->sharers++;
    arena_adopt(arena, batch, (GDestroyNotify)batch_free);
    return batch;
}

const Batch *first_batch(const Dataset *dataset, Workers *workers, Arena *arena, Error *error) {
    Batches initial = {*dataset, .is_single = true};
    initial.dataset.shuffles = false;
    g_autoptr(Batches) batches = start_thread(initial, workers);
    return batches_peek(batches, arena, error);
}
