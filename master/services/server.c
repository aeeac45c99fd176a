#include "master/services/server.h"

#include "common/base/data_root.h"
#include "master/services/services.h"
#include "master/services/turns.h"

#include <sched.h>
#include <string.h>
#include <time.h>

enum {
    MOST_WAITING_CALLS = 4096,
    WATCH_MICROSECONDS = 500, // in which a busy client usually sends its next request
    TURN_MICROSECONDS = 4000, // of a loop for which others wait
};

// A request, or else some work.
typedef struct {
    RpcCall *call;
    void *data;
    void (*work)(void *data);
} Job;

struct Server {
    Workers *workers;
    const ServerOptions *options;
    RpcService *services; // in the order of all_services
    int service_count;
    RpcHooks hooks;
    RpcListener *listener;
    GAsyncQueue *jobs;
    Roster *roster;
    int64_t swept; // the time

    Turns *turns;
    Pauses pauses;
    const void *owner;     // see server_allow_pauses
    RpcCall *stream;       // whose request is being handled, or NULL
    RpcCall *watched;      // whose shortcut is: that of the latest request, or NULL
    GHashTable *held_back; // from a stream whose handler has stood aside to a GQueue of its jobs
    int64_t turn_began;    // of the loop that runs, by coarse_time; 0 until it is first asked
    int64_t next_look;     // likewise: when to see whether others wait
    int64_t turn_is_due;   // for those who stand aside

    GMutex lock; // for the rest
    RpcCall *attended;
    int64_t earlier_steps; // that had begun before it was
    int64_t deadline;      // or 0
    GCond deadline_set;
};

static void enqueue(Server *server, Job job) {
    g_async_queue_push(server->jobs, g_memdup2(&job, sizeof job));
}

void server_post(Server *server, void (*work)(void *data), void *data) {
    enqueue(server, (Job){NULL, data, work});
}

int server_backlog(Server *server) {
    return MAX(0, g_async_queue_length(server->jobs));
}

static void defer(void *context, RpcCall *call, RpcMessage *request) {
    Server *server = context;
    // A stream holds its client back by itself.
    if (rpc_facts(call)->method->ended ||
        server_backlog(server) + turns_count(server->turns) < MOST_WAITING_CALLS) {
        enqueue(server, (Job){call, request});
        return;
    }
    Error error;
    error_set(&error, ERROR_EXHAUSTED, "the server's queue is full: %d requests wait",
              MOST_WAITING_CALLS);
    rpc_finish(call, &error);
    rpc_deliver(call, request); // a finished call reaches no method
}

// With the lock held.
static bool is_cancelled(const Server *server) {
    Error error;
    return (server->attended && !rpc_still_wanted(server->attended, &error)) ||
           (server->deadline && g_get_monotonic_time() >= server->deadline);
}

// With the lock held.
static void pass_on_cancellation(Server *server) {
    workers_cancel(server->workers, is_cancelled(server));
}

static void *watch_deadlines(void *data) {
    Server *server = data;
    g_mutex_lock(&server->lock);
    for (;;) {
        if (server->deadline > g_get_monotonic_time()) {
            g_cond_wait_until(&server->deadline_set, &server->lock, server->deadline);
            continue;
        }
        pass_on_cancellation(server);
        g_cond_wait(&server->deadline_set, &server->lock);
    }
    return NULL;
}

void server_set_deadline(Server *server, int64_t deadline) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    server->deadline = deadline;
    g_cond_signal(&server->deadline_set);
}

// With the lock held.
static void note_step(Server *server) {
    int64_t steps = workers_steps(server->workers);
    if (server->attended && steps > server->earlier_steps)
        rpc_set_step(server->attended, steps);
    server->earlier_steps = steps;
}

static void log_rpc(Server *server, const RpcFacts *facts, Event event) {
    event.kind = EVENT_RPC;
    event.from = NO_RANK;
    event.name = facts->method->name;
    workers_log(server->workers, &event);
}

static void log_call(Server *server, const RpcFacts *facts) {
    char outcome[sizeof "status 99"] = "";
    if (facts->code != ERROR_NONE)
        g_snprintf(outcome, sizeof outcome, "status %d", facts->code);
    int64_t duration = (g_get_monotonic_time() - facts->started) * 1000;
    log_rpc(server, facts,
            (Event){.step = facts->step,
                    .start = event_clock() - duration,
                    .duration = duration,
                    .bytes = facts->received_bytes + facts->sent_bytes,
                    .op = "call",
                    .detail = outcome});
}

static void call_over(void *context, RpcCall *call) {
    Server *server = context;
    g_mutex_lock(&server->lock);
    if (call == server->attended)
        pass_on_cancellation(server);
    if (workers_are_logging(server->workers) && !rpc_facts(call)->method->unlogged) {
        note_step(server);
        log_call(server, rpc_facts(call));
    }
    g_mutex_unlock(&server->lock);
}

void server_attend(Server *server, RpcCall *call) {
    g_mutex_lock(&server->lock);
    note_step(server);
    g_autoptr(RpcCall) earlier = server->attended;
    server->attended = call ? rpc_call_retain(call) : NULL;
    server->deadline = 0;
    pass_on_cancellation(server);
    g_mutex_unlock(&server->lock);
    server_allow_pauses(server, NULL);
}

void server_allow_pauses(Server *server, const void *owner) {
    server->owner = owner;
    server->turn_began = 0;
    workers_allow_pauses(server->workers, owner ? &server->pauses : NULL);
}

bool server_is_using(const Server *server, const void *owner) {
    return turns_include(server->turns, owner);
}

static void stand_aside(Server *server) {
    g_autoptr(RpcCall) call = server->attended ? rpc_call_retain(server->attended) : NULL;
    RpcCall *stream = server->stream;
    const void *owner = server->owner;
    int64_t deadline = server->deadline;
    if (stream && !g_hash_table_contains(server->held_back, stream))
        g_hash_table_insert(server->held_back, stream, g_queue_new());
    server_attend(server, NULL);
    server->stream = NULL;
    turns_step_aside(server->turns, owner);
    server->stream = stream;
    server_attend(server, call);
    if (deadline)
        server_set_deadline(server, deadline);
    server_allow_pauses(server, owner);
}

bool server_wait(Server *server, Error *error) {
    stand_aside(server);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    return !is_cancelled(server) ||
           FAIL(error, ERROR_CANCELLED, "it was cancelled while it waited for another step's loop");
}

// Cheap enough to read before each iteration of a loop.
static int64_t coarse_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * G_USEC_PER_SEC + now.tv_nsec / 1000;
}

static bool is_time_to_sweep(const Server *server) {
    return g_get_monotonic_time() - server->swept >= G_USEC_PER_SEC;
}

static bool others_wait(void *context) {
    Server *server = context;
    int64_t now = coarse_time();
    if (server->turn_began && now < server->next_look)
        return false;
    server->next_look = now + TURN_MICROSECONDS;
    if (server->turn_began &&
        (server_backlog(server) > 0 || turns_count(server->turns) > 0 || is_time_to_sweep(server)))
        return true;
    server->turn_began = now;
    return false;
}

// The others get as long as the loop has had, however slow its iterations are.
static void pause_loop(void *context) {
    Server *server = context;
    server->turn_is_due = g_get_monotonic_time() + coarse_time() - server->turn_began;
    stand_aside(server);
}

static _Noreturn void serve(void *context);

Server *server_start(Workers *workers, const ServerOptions *options, Error *error) {
    // Not freed even on failure, which ends the process: the services have no way to be.
    static Server *server;
    server = g_new0(Server, 1);
    *server = (Server){workers,
                       options,
                       .hooks = {server, defer, call_over},
                       .jobs = g_async_queue_new(),
                       roster_create(),
                       g_get_monotonic_time(),
                       turns_create(serve, server),
                       {others_wait, pause_loop, server},
                       .held_back =
                           g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_queue_free)};
    g_mutex_init(&server->lock);
    g_cond_init(&server->deadline_set);
    data_root_confine(options->data_root);
    while (all_services[server->service_count])
        server->service_count++;
    server->services = g_new0(RpcService, (size_t)server->service_count);
    for (int i = 0; i < server->service_count; i++) {
        const Service *service = all_services[i];
        server->services[i] = (RpcService){service->name, service->methods,
                                           service->create ? service->create(server) : server};
    }
    // gRPC's threads would otherwise all share the main thread's core.
    workers_pin_thread(workers, false);
    server->listener = rpc_listen(&options->access, server->services, server->service_count,
                                  &server->hooks, error);
    g_thread_unref(g_thread_new("deadlines", watch_deadlines, server));
    workers_pin_thread(workers, true);
    return server->listener ? server : NULL;
}

// A stream may last as long as its client, so each of its requests has a record too.
static void deliver(Server *server, RpcCall *call, RpcMessage *request) {
    if (!workers_are_logging(server->workers) || !request || !rpc_facts(call)->method->ended) {
        rpc_deliver(call, request);
        return;
    }
    g_autoptr(RpcCall) held = rpc_call_retain(call);
    Event event = {.start = event_clock(), .bytes = (int64_t)request->wire_bytes, .op = "request"};
    int64_t earlier_steps = workers_steps(server->workers);
    rpc_deliver(call, request);
    event.duration = event_clock() - event.start;
    event.step =
        workers_steps(server->workers) > earlier_steps ? workers_steps(server->workers) : 0;
    log_rpc(server, rpc_facts(held), event);
}

static void watch_shortcut(Server *server, RpcCall *call) {
    g_autoptr(RpcCall) earlier = server->watched;
    server->watched = call ? rpc_call_retain(call) : NULL;
    if (earlier && earlier != call)
        rpc_watch_shortcut(earlier, false);
    if (call)
        rpc_watch_shortcut(call, true);
}

static void perform(Server *server, Job *job) {
    watch_shortcut(server, job->call);
    GQueue *held = g_hash_table_lookup(server->held_back, job->call);
    if (held) {
        g_queue_push_tail(held, job);
        return;
    }
    server->stream = job->call && rpc_facts(job->call)->method->ended ? job->call : NULL;
    if (job->call) {
        server_attend(server, job->call);
        deliver(server, job->call, job->data);
    } else {
        job->work(job->data);
    }
    server_attend(server, NULL);
    held = g_hash_table_lookup(server->held_back, job->call);
    while (held && held->length > 0)
        g_async_queue_push_front(server->jobs, g_queue_pop_tail(held));
    if (held)
        g_hash_table_remove(server->held_back, job->call);
    server->stream = NULL;
    g_free(job);
}

static void rest(Server *server) {
    for (int i = 0; i < server->service_count; i++)
        if (all_services[i]->idle)
            all_services[i]->idle(server->services[i].state);
    server_attend(server, NULL);
}

static void sweep(Server *server) {
    g_autoptr(GArray) connections = connections_list();
    for (int i = 0; i < server->service_count; i++)
        if (all_services[i]->sweep)
            all_services[i]->sweep(server->services[i].state, connections);
}

static bool poll_shortcut(Server *server) {
    return server->watched && rpc_poll_shortcut(server->watched);
}

// Reads the network itself for a moment, which saves two wake-ups for a client that waits for each
// answer. All that has arrived is read, so that concurrent requests can share a batch.
static void watch_network(Server *server) {
    Poller *poller = rpc_listener_poller(server->listener);
    for (int64_t end = g_get_monotonic_time() + WATCH_MICROSECONDS; g_get_monotonic_time() < end;) {
        if (poller_stand_in(poller))
            continue;
        if (server_backlog(server) > 0 || poll_shortcut(server))
            return;
        sched_yield(); // the client may share this core
        if (poll_shortcut(server))
            return;
    }
    watch_shortcut(server, NULL);
    poller_stand_down(poller);
}

static _Noreturn void serve(void *context) {
    Server *server = context;
    for (;;) {
        bool has_line = turns_count(server->turns) > 0;
        Job *job = has_line ? g_async_queue_try_pop(server->jobs)
                            : g_async_queue_timeout_pop(server->jobs, G_USEC_PER_SEC);
        if (job)
            perform(server, job);
        if (server_backlog(server) == 0)
            rest(server);
        if (job && server_backlog(server) == 0)
            watch_network(server);
        if (is_time_to_sweep(server)) {
            sweep(server);
            server->swept = g_get_monotonic_time();
        }
        if (turns_count(server->turns) > 0 &&
            (server_backlog(server) == 0 || g_get_monotonic_time() >= server->turn_is_due))
            turns_call_next(server->turns);
    }
}

void server_run(Server *server) {
    serve(server);
}

Endpoint server_address(const Server *server) {
    return rpc_listener_address(server->listener);
}

Workers *server_workers(const Server *server) {
    return server->workers;
}

Roster *server_roster(const Server *server) {
    return server->roster;
}

const ServerOptions *server_options(const Server *server) {
    return server->options;
}

void *server_state(const Server *server, const Service *service) {
    for (int i = 0; i < server->service_count; i++)
        if (all_services[i] == service)
            return server->services[i].state;
    g_assert_not_reached();
}

bool server_has_service(const Server *server, const char *name) {
    for (int i = 0; i < server->service_count; i++)
        if (strcmp(all_services[i]->name, name) == 0)
            return true;
    return false;
}
