// Questions and answers travel as they lie in memory, since all ranks run the same build.
#include "worker/service/observe.h"

#include "worker/collectives/inquiries.h"

#include <string.h>
#include <unistd.h>

struct Observer {
    Recorder *recorder;
    Inquiries *inquiries;
    int workers;
    GMutex lock; // for `store`
    StoreStatus store;
};

typedef enum {
    TOPIC_TRACE,
    TOPIC_LOG,
    TOPIC_STATUS,
} Topic;

typedef struct {
    Topic topic;
    LogRequest log;
    int64_t steps[]; // of its selection
} Question;

static void answer_trace(Observer *observer, const Question *question G_GNUC_UNUSED,
                         GByteArray *answer) {
    journal_pack(observer->recorder->trace, &(Selection){.all = true}, answer);
    journal_clear(observer->recorder->trace);
}

static void answer_log(Observer *observer, const Question *question, GByteArray *answer) {
    Recorder *recorder = observer->recorder;
    LogRequest request = question->log;
    request.fetch.steps = question->steps;
    if (request.enable || request.disable)
        recorder->logging = request.enable;
    journal_pack(recorder->log, &request.fetch, answer);
    if (request.clear)
        journal_clear(recorder->log);
}

static int64_t resident_bytes(void) {
    g_autofree char *text = NULL;
    const char *second =
        g_file_get_contents("/proc/self/statm", &text, NULL, NULL) ? strchr(text, ' ') : NULL;
    return second ? g_ascii_strtoll(second, NULL, 10) * sysconf(_SC_PAGESIZE) : 0;
}

static void answer_status(Observer *observer, const Question *question G_GNUC_UNUSED,
                          GByteArray *answer) {
    const Recorder *recorder = observer->recorder;
    WorkerStatus status = {.pid = getpid(),
                           .busy = recorder->busy,
                           .logging = recorder->logging,
                           .steps = recorder->step,
                           .resident_bytes = resident_bytes()};
    g_strlcpy(status.host, g_get_host_name(), sizeof status.host);
    journal_count(recorder->log, &status.log_records, &status.log_dropped);
    g_mutex_lock(&observer->lock);
    status.store = observer->store;
    g_mutex_unlock(&observer->lock);
    g_byte_array_append(answer, (const guint8 *)&status, sizeof status);
}

static void respond(void *observer, const void *question, GByteArray *answer) {
    static void (*const answers[])(Observer *, const Question *, GByteArray *) = {
        [TOPIC_TRACE] = answer_trace, [TOPIC_LOG] = answer_log, [TOPIC_STATUS] = answer_status};
    answers[((const Question *)question)->topic](observer, question, answer);
}

Observer *observer_open(const Cluster *cluster, Recorder *recorder) {
    Observer *observer = g_new(Observer, 1);
    *observer = (Observer){recorder, .workers = cluster_size(cluster)};
    g_mutex_init(&observer->lock);
    observer->inquiries = inquiries_open(cluster, respond, observer);
    return observer;
}

void observer_close(Observer *observer) {
    inquiries_close(observer->inquiries);
    g_mutex_clear(&observer->lock);
    g_free(observer);
}

void observer_update(Observer *observer, const StoreStatus *status) {
    g_mutex_lock(&observer->lock);
    observer->store = *status;
    g_mutex_unlock(&observer->lock);
}

static Answer *ask(Observer *observer, Topic topic, const LogRequest *log, Arena *arena) {
    size_t bytes = sizeof(Question) + log->fetch.step_count * sizeof(int64_t);
    Question *question = arena_allocate(arena, bytes);
    *question = (Question){topic, *log};
    for (size_t i = 0; i < log->fetch.step_count; i++)
        question->steps[i] = log->fetch.steps[i];
    return inquiries_ask(observer->inquiries, question, bytes, arena);
}

static int compare_starts(const void *a, const void *b, void *unused G_GNUC_UNUSED) {
    int64_t first = ((const Event *)a)->start;
    int64_t second = ((const Event *)b)->start;
    return (first > second) - (first < second);
}

static Events ask_for_events(Observer *observer, Topic topic, const LogRequest *log, Arena *arena) {
    const Answer *answers = ask(observer, topic, log, arena);
    Events all = {0};
    for (int rank = 0; rank < observer->workers; rank++)
        journal_unpack(answers[rank].data, answers[rank].bytes, answers[rank].clock_shift, arena,
                       &all);
    if (all.events.count > 0)
        g_qsort_with_data(all.events.at, all.events.count, sizeof(Event), compare_starts, NULL);
    return all;
}

Events observer_collect_trace(Observer *observer, Arena *arena) {
    return ask_for_events(observer, TOPIC_TRACE, &(LogRequest){0}, arena);
}

Events observer_control_log(Observer *observer, const LogRequest *request, Arena *arena) {
    return ask_for_events(observer, TOPIC_LOG, request, arena);
}

WorkerStatus *observer_collect_status(Observer *observer, Arena *arena) {
    const Answer *answers = ask(observer, TOPIC_STATUS, &(LogRequest){0}, arena);
    WorkerStatus *all = ARENA_ARRAY(arena, WorkerStatus, observer->workers);
    for (int rank = 0; rank < observer->workers; rank++)
        memcpy(&all[rank], answers[rank].data, sizeof *all);
    return all;
}
