// A question is followed by the answer and then by a few readings of the worker's clock.
#include "worker/collectives/inquiries.h"

#include "common/events/event.h"

#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>

enum {
    TAG_TEXT,
    TAG_CLOCK,
    CLOCK_READINGS = 4,
    SPIN_MICROSECONDS = 200,
    LONGEST_NAP_MICROSECONDS = 25000,
};

struct Inquiries {
    Respondent *respond;
    void *context;
    int rank;
    int size;
    MPI_Comm communicator; // if there are several ranks
    GThread *thread;
    GMutex asking;
    atomic_bool closing;
    GAsyncQueue *alarm; // cuts the thread's nap short, so that a job ends without delay
};

// MPI's own waits would spin. These naps grow with the wait.
static void rest(const Inquiries *inquiries, int64_t since) {
    int64_t waited = g_get_monotonic_time() - since;
    if (waited < SPIN_MICROSECONDS)
        sched_yield();
    else
        g_async_queue_timeout_pop(inquiries->alarm,
                                  (guint64)MIN(waited / 8, LONGEST_NAP_MICROSECONDS));
}

static void await(const Inquiries *inquiries, MPI_Request *requests, int count) {
    int64_t since = g_get_monotonic_time();
    for (int done = false;; rest(inquiries, since)) {
        MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE);
        if (done)
            return;
    }
}

static void send_to(const Inquiries *inquiries, int rank, int tag, const void *data, size_t bytes) {
    MPI_Request request;
    MPI_Isend(data, (int)bytes, MPI_BYTE, rank, tag, inquiries->communicator, &request);
    await(inquiries, &request, 1);
}

static void receive_from(const Inquiries *inquiries, int rank, int tag, void *data, size_t bytes) {
    MPI_Request request;
    MPI_Irecv(data, (int)bytes, MPI_BYTE, rank, tag, inquiries->communicator, &request);
    await(inquiries, &request, 1);
}

// Waits for a question or an answer. It is empty if the inquiries close first.
static Answer receive_text(const Inquiries *inquiries, int rank, Arena *arena) {
    int64_t since = g_get_monotonic_time();
    MPI_Status status;
    for (int found = false;; rest(inquiries, since)) {
        // A probe that finds nothing takes in what has arrived, for the next one to find.
        for (int i = 0; i < 2 && !found; i++)
            MPI_Iprobe(rank, TAG_TEXT, inquiries->communicator, &found, &status);
        if (found)
            break;
        if (inquiries->closing)
            return (Answer){0};
    }
    int bytes;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    void *data = arena_allocate(arena, (size_t)bytes);
    receive_from(inquiries, rank, TAG_TEXT, data, (size_t)bytes);
    return (Answer){data, (size_t)bytes};
}

static void *keep_answering(void *argument) {
    const Inquiries *inquiries = argument;
    for (;;) {
        g_autoptr(Arena) arena = arena_create();
        Answer question = receive_text(inquiries, 0, arena);
        if (question.bytes == 0)
            return NULL;
        g_autoptr(GByteArray) answer = g_byte_array_new();
        inquiries->respond(inquiries->context, question.data, answer);
        send_to(inquiries, 0, TAG_TEXT, answer->data, answer->len);
        for (int i = 0; i < CLOCK_READINGS; i++) {
            receive_from(inquiries, 0, TAG_CLOCK, NULL, 0);
            int64_t now = event_clock();
            send_to(inquiries, 0, TAG_CLOCK, &now, sizeof now);
        }
    }
}

// Each reading was taken between two of ours. Clocks that cannot be told apart, as on one host, are
// taken to be the same.
static int64_t measure_clock_shift(const Inquiries *inquiries, int rank) {
    int64_t least = INT64_MIN;
    int64_t most = INT64_MAX;
    for (int i = 0; i < CLOCK_READINGS; i++) {
        int64_t before = event_clock();
        int64_t theirs;
        send_to(inquiries, rank, TAG_CLOCK, NULL, 0);
        receive_from(inquiries, rank, TAG_CLOCK, &theirs, sizeof theirs);
        int64_t after = event_clock();
        least = MAX(least, before - theirs);
        most = MIN(most, after - theirs);
    }
    return least <= 0 && most >= 0 ? 0 : least + (most - least) / 2;
}

static void send_to_all(const Inquiries *inquiries, const void *question, size_t bytes) {
    int others = inquiries->size - 1;
    if (others == 0)
        return;
    MPI_Request *requests = g_new(MPI_Request, others);
    for (int i = 0; i < others; i++)
        MPI_Isend(question, (int)bytes, MPI_BYTE, i + 1, TAG_TEXT, inquiries->communicator,
                  &requests[i]);
    await(inquiries, requests, others);
    g_free(requests);
}

Answer *inquiries_ask(Inquiries *inquiries, const void *question, size_t bytes, Arena *arena) {
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&inquiries->asking);
    send_to_all(inquiries, question, bytes);
    g_autoptr(GByteArray) own = g_byte_array_new();
    inquiries->respond(inquiries->context, question, own);
    Answer *answers = ARENA_ARRAY(arena, Answer, inquiries->size);
    answers[0] = (Answer){arena_copy(arena, own->data, own->len), own->len};
    for (int rank = 1; rank < inquiries->size; rank++) {
        answers[rank] = receive_text(inquiries, rank, arena);
        answers[rank].clock_shift = measure_clock_shift(inquiries, rank);
    }
    return answers;
}

Inquiries *inquiries_open(const Cluster *cluster, Respondent *respond, void *context) {
    Inquiries *inquiries = g_new(Inquiries, 1);
    *inquiries = (Inquiries){respond, context, cluster_rank(cluster), cluster_size(cluster)};
    g_mutex_init(&inquiries->asking);
    inquiries->alarm = g_async_queue_new();
    if (inquiries->size > 1)
        MPI_Comm_dup(MPI_COMM_WORLD, &inquiries->communicator);
    if (inquiries->rank > 0)
        inquiries->thread = g_thread_new("inquiries", keep_answering, inquiries);
    return inquiries;
}

void inquiries_close(Inquiries *inquiries) {
    inquiries->closing = true;
    g_async_queue_push(inquiries->alarm, inquiries);
    if (inquiries->thread)
        g_thread_join(inquiries->thread);
    g_async_queue_unref(inquiries->alarm);
    if (inquiries->size > 1)
        MPI_Comm_free(&inquiries->communicator);
    g_mutex_clear(&inquiries->asking);
    g_free(inquiries);
}
