// WorkerService/Logging and shoal.Control. Their calls wait for every worker's answer but not for
// a step, so they have a thread of their own, which takes them in the order of their arrival.
#include "master/report/log.h"
#include "master/report/status.h"
#include "master/report/step_stats.h"
#include "master/services/graph/master_service.h"
#include "master/services/services.h"
#include "protos/control.pb-c.h"
#include "protos/tensorflow/logging.pb-c.h"

enum {
    MOST_WAITING_CALLS = 256,
    MOST_STEPS_FETCHED = 1 << 20,
};

typedef struct {
    Server *server;
    GThreadPool *thread;
    int64_t started;
} Observation;

// What it sends may lie in the request's arena.
typedef bool Handler(const Observation *observation, RpcCall *call, RpcMessage *request,
                     Error *error);

typedef struct {
    Handler *handle;
    RpcCall *call;
    RpcMessage *request;
} Errand;

static void run_errand(void *data, void *observation) {
    g_autofree Errand *errand = data;
    Error error;
    if (!errand->handle(observation, errand->call, errand->request, &error))
        rpc_finish(errand->call, &error);
    rpc_message_release(errand->request);
    rpc_call_release(errand->call);
}

static bool hand_over(Observation *observation, Handler *handle, RpcCall *call, RpcMessage *request,
                      Error *error) {
    if (g_thread_pool_unprocessed(observation->thread) >= MOST_WAITING_CALLS)
        return FAIL(error, ERROR_EXHAUSTED, "%d requests for logs or status wait already",
                    MOST_WAITING_CALLS);
    Errand errand = {handle, rpc_call_retain(call), rpc_message_retain(request)};
    return g_thread_pool_push(observation->thread, g_memdup2(&errand, sizeof errand), NULL);
}

static int compare_steps(const void *a, const void *b, void *unused G_GNUC_UNUSED) {
    int64_t first = ((const Event *)a)->step;
    int64_t second = ((const Event *)b)->step;
    return (first > second) - (first < second);
}

static void group_by_step(Events *log, Arena *arena, Tensorflow__LoggingResponse *response) {
    Event *events = log->events.at;
    int count = log->events.count;
    if (count > 0)
        g_qsort_with_data(events, count, sizeof *events, compare_steps, NULL);
    response->step = ARENA_ARRAY(arena, Tensorflow__LabeledStepStats *, count);
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && events[end].step == events[first].step)
            end++;
        Tensorflow__LabeledStepStats *step = ARENA_NEW(arena, Tensorflow__LabeledStepStats);
        tensorflow__labeled_step_stats__init(step);
        step->step_id = events[first].step;
        step->step_stats = step_stats_of(events + first, end - first, arena);
        response->step[response->n_step++] = step;
    }
}

static bool answer_logging(const Observation *observation, RpcCall *call, RpcMessage *request,
                           Error *error) {
    const Tensorflow__LoggingRequest *asked = request->body;
    if (asked->n_fetch_step_id > MOST_STEPS_FETCHED)
        return FAIL(error, ERROR_INVALID, "a request may name at most %d steps",
                    MOST_STEPS_FETCHED);
    LogRequest control = {
        asked->enable_rpc_logging,
        asked->disable_rpc_logging,
        {asked->fetch_all, asked->fetch_step_id, asked->n_fetch_step_id, .take = true},
        asked->clear};
    Events log;
    if (!workers_control_log(server_workers(observation->server), &control, request->arena, &log,
                             error))
        return false;
    Tensorflow__LoggingResponse response = TENSORFLOW__LOGGING_RESPONSE__INIT;
    group_by_step(&log, request->arena, &response);
    response.dropped = asked->fetch_all || asked->n_fetch_step_id > 0 ? log.dropped : 0;
    return rpc_send(call, &response, NULL);
}

// Takes the text.
static bool send_report(RpcCall *call, char *text, int64_t dropped) {
    Shoal__ControlResponse response = SHOAL__CONTROL_RESPONSE__INIT;
    response.text = text;
    response.dropped = dropped;
    rpc_send(call, &response, NULL);
    g_free(text);
    return true;
}

static bool answer_log(const Observation *observation, RpcCall *call, RpcMessage *request,
                       Error *error) {
    const Shoal__ControlRequest *asked = request->body;
    LogRequest control = {asked->enable, asked->disable, {.all = asked->fetch}, asked->clear};
    Events log;
    return workers_control_log(server_workers(observation->server), &control, request->arena, &log,
                               error) &&
           send_report(call, asked->json ? log_to_json(&log) : log_to_text(&log),
                       asked->fetch ? log.dropped : 0);
}

static bool answer_status(const Observation *observation, RpcCall *call, RpcMessage *request,
                          Error *error G_GNUC_UNUSED) {
    const Shoal__ControlRequest *asked = request->body;
    Server *server = observation->server;
    Workers *workers = server_workers(server);
    Status status = {(g_get_monotonic_time() - observation->started) / G_USEC_PER_SEC,
                     server_backlog(server), workers_shape(workers).workers};
    status.batching = master_batching(server);
    status.workers = workers_status(workers, request->arena);
    status.sessions = roster_read(server_roster(server), request->arena);
    return send_report(call, asked->json ? status_to_json(&status) : status_to_text(&status), 0);
}

static bool take_logging(void *state, RpcCall *call, RpcMessage *request, Error *error) {
    return hand_over(state, answer_logging, call, request, error);
}

static bool take_log(void *state, RpcCall *call, RpcMessage *request, Error *error) {
    return hand_over(state, answer_log, call, request, error);
}

static bool take_status(void *state, RpcCall *call, RpcMessage *request, Error *error) {
    return hand_over(state, answer_status, call, request, error);
}

static void *create_observation(Server *server) {
    Observation *observation = g_new(Observation, 1);
    // The thread would otherwise share the main thread's core.
    workers_pin_thread(server_workers(server), false);
    *observation = (Observation){server, g_thread_pool_new(run_errand, observation, 1, true, NULL),
                                 g_get_monotonic_time()};
    workers_pin_thread(server_workers(server), true);
    return observation;
}

static void *share_observation(Server *server) {
    return server_state(server, &control_service);
}

static const RpcMethod control_methods[] = {
    {"Log", &shoal__control_request__descriptor, take_log, .immediate = true, .unlogged = true},
    {"Status", &shoal__control_request__descriptor, take_status, .immediate = true,
     .unlogged = true},
    {0},
};

static const RpcMethod logging_methods[] = {
    {"Logging", &tensorflow__logging_request__descriptor, take_logging, .immediate = true,
     .unlogged = true},
    {0},
};

const Service control_service = {"shoal.Control", control_methods, create_observation};
const Service logging_service = {"tensorflow.WorkerService", logging_methods, share_observation};
