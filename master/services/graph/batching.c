#include "master/services/graph/batching.h"

#include "common/base/numbers.h"
#include "master/optimise/prune.h"
#include "master/session/rows.h"

#include <string.h>

enum {
    MOST_ROWS = 256, // in a batch; a power of two
    MOST_STEP_BYTES = 1 << 20,
    MOST_WAITING_STEPS = 4096,
    MOST_ANALYSES = 256, // that a session remembers
    MOST_IN_FLIGHT = 64, // unless the operator asks for more
    BATCHES_PER_TRIAL = 64,
};

typedef struct {
    Batcher *batcher;
    const Runtime *runtime;
    uint64_t essence;
    uint64_t variables_version;
    GArray *steps;
    int64_t rows;
    bool in_flight;
} Batch;

struct Batcher {
    Server *server;
    bool enabled;
    GQueue batches; // that have not started, oldest first
    int waiting_steps;
    int in_flight;
    _Atomic int limit;
    _Atomic int64_t merged_batches;
    _Atomic int64_t merged_steps;

    // Each limit is tried for a while. If latency grew, the next change goes the other way.
    int direction;
    double last_latency;
    double total_latency;
    int trial_steps;
    int trial_batches;
};

Batcher *batcher_create(Server *server) {
    Batcher *batcher = g_new(Batcher, 1);
    *batcher = (Batcher){server, g_strcmp0(g_getenv("SHOAL_BATCHING"), "0") != 0,
                         .limit = server_options(server)->min_batches_in_flight, .direction = 1};
    return batcher;
}

BatchingStatus batcher_status(const Batcher *batcher) {
    return (BatchingStatus){batcher->merged_batches, batcher->merged_steps, batcher->limit};
}

// The length of the first axis that all the feeds share, or 0.
static int64_t rows_of(const Request *request) {
    int64_t rows = 0;
    for (int i = 0; i < request->feeds.count; i++) {
        const Feed *feed = &request->feeds.at[i];
        if (!feed->tensor || feed->type.shape.rank == 0 ||
            (i > 0 && feed->type.shape.at[0] != rows))
            return 0;
        rows = feed->type.shape.at[0];
    }
    return rows;
}

static RowAnalysis analysis_of(GraphClient *client, const Request *request) {
    uint64_t version = runtime_variables_version(client->runtime);
    if (version != client->analysed_version || g_hash_table_size(client->analyses) > MOST_ANALYSES)
        g_hash_table_remove_all(client->analyses);
    client->analysed_version = version;
    g_autoptr(GString) key = g_string_new("");
    request_describe(request, key);
    const RowAnalysis *known = g_hash_table_lookup(client->analyses, key->str);
    if (known)
        return *known;
    Error error; // the step meets it again when it runs alone
    g_autoptr(Program) program = session_import(client->session, request, &error);
    RowAnalysis analysis = program && remove_marks(program, &error)
                               ? analyse_rows(program, rows_of(request))
                               : (RowAnalysis){0};
    g_hash_table_insert(client->analyses, g_strdup(key->str),
                        g_memdup2(&analysis, sizeof analysis));
    return analysis;
}

static const Step *step_at(const Batch *batch, guint position) {
    return &g_array_index(batch->steps, Step, position);
}

// Rounding the rows up to a power of two keeps the programs few.
static Request merged_request(const Batch *batch, Arena *arena) {
    Request merged = step_at(batch, 0)->request;
    merged.feeds.at = arena_copy(arena, merged.feeds.at, sizeof(Feed) * (size_t)merged.feeds.count);
    for (int i = 0; i < merged.feeds.count; i++)
        merged.feeds.at[i].type.shape.at[0] = power_of_two_within(2 * batch->rows - 1);
    return merged;
}

// Spare rows repeat the first, since zeros might fail a check that the real rows pass.
static bool join_feed(const Batch *batch, int position, Feed *feed, Arena *arena, Error *error) {
    Tensor *joined = tensor_create(arena, feed->type, error);
    if (!joined)
        return false;
    char *next = joined->data, *end = next + type_bytes(joined->type);
    for (guint s = 0; s < batch->steps->len; s++) {
        const Tensor *part = step_at(batch, s)->request.feeds.at[position].tensor;
        next = mempcpy(next, part->data, (size_t)type_bytes(part->type));
    }
    while (next < end)
        next = mempcpy(next, joined->data,
                       (size_t)(type_bytes(joined->type) / joined->type.shape.at[0]));
    feed->tensor = joined;
    return true;
}

static void answer_each(const Batch *batch, const Tensor *const *results, Arena *arena) {
    int64_t first_row = 0;
    for (guint s = 0; s < batch->steps->len; s++) {
        const Step *step = step_at(batch, s);
        Names fetches = step->request.fetches;
        int64_t rows = rows_of(&step->request);
        TensorProto **fetched = ARENA_ARRAY(arena, TensorProto *, fetches.count);
        for (int i = 0; i < fetches.count; i++) {
            Tensor part = *results[i];
            part.data =
                (char *)part.data + type_bytes(part.type) / part.type.shape.at[0] * first_row;
            part.type.shape.at[0] = rows;
            fetched[i] = graph_client_describe(step->client, fetches.at[i], &part, arena);
        }
        step_answer(step, fetched, NULL);
        first_row += rows;
    }
}

// Answers every step, or none.
static bool run_merged(const Batch *batch) {
    GraphClient *client = step_at(batch, 0)->client;
    g_autoptr(Arena) arena = arena_create();
    Request merged = merged_request(batch, arena);
    if (!graph_client_is_open(client) ||
        runtime_variables_version(batch->runtime) != batch->variables_version)
        return false;
    RowAnalysis analysis = analysis_of(client, &merged);
    if (!analysis.independent || analysis.essence != batch->essence)
        return false;
    Error error; // whichever step is at fault meets it again alone
    for (int i = 0; i < merged.feeds.count; i++)
        if (!join_feed(batch, i, &merged.feeds.at[i], arena, &error))
            return false;
    g_autoptr(Call) call = graph_client_run(client, &merged, &error);
    if (!call)
        return false;
    const Tensor **results = ARENA_ARRAY(arena, const Tensor *, merged.fetches.count);
    for (int i = 0; i < merged.fetches.count; i++) {
        results[i] = call_fetch(call, i, arena, &error);
        if (!results[i])
            return false;
    }
    batch->batcher->merged_batches++;
    batch->batcher->merged_steps += batch->steps->len;
    answer_each(batch, results, arena);
    return true;
}

static void adapt(Batcher *batcher) {
    if (++batcher->trial_batches < BATCHES_PER_TRIAL)
        return;
    double latency = batcher->total_latency / batcher->trial_steps;
    if (batcher->last_latency > 0 && latency > batcher->last_latency)
        batcher->direction = -batcher->direction;
    int least = server_options(batcher->server)->min_batches_in_flight;
    batcher->limit = MAX(least, MIN(batcher->limit + batcher->direction, MOST_IN_FLIGHT));
    batcher->last_latency = latency;
    batcher->total_latency = 0;
    batcher->trial_steps = batcher->trial_batches = 0;
}

static void release_step(const Step *step) {
    graph_client_release(step->client);
    rpc_call_release(step->call);
    rpc_message_release(step->message);
}

static void perform_apart(void *data) {
    g_autofree Step *step = data;
    step_perform(step);
    release_step(step);
}

static void launch(Batcher *batcher);

static void run_batch(void *data) {
    Batch *batch = data;
    Batcher *batcher = batch->batcher;
    g_queue_remove(&batcher->batches, batch);
    bool answered = batch->steps->len > 1 && run_merged(batch);
    for (guint s = 0; s < batch->steps->len; s++) {
        const Step *step = step_at(batch, s);
        // One that had to wait for a loop's variables would hold up all other batches.
        bool may_wait = !answered && graph_clients_have_paused(step->client->clients);
        if (!answered && !may_wait)
            step_perform(step);
        batcher->total_latency += (double)(g_get_monotonic_time() - rpc_facts(step->call)->started);
        batcher->trial_steps++;
        batcher->waiting_steps--;
        if (may_wait)
            server_post(batcher->server, perform_apart, g_memdup2(step, sizeof *step));
        else
            release_step(step);
    }
    g_array_unref(batch->steps);
    g_free(batch);
    batcher->in_flight--;
    adapt(batcher);
    launch(batcher);
}

static void launch(Batcher *batcher) {
    for (GList *link = batcher->batches.head; link && batcher->in_flight < batcher->limit;
         link = link->next) {
        Batch *batch = link->data;
        if (batch->in_flight)
            continue;
        batch->in_flight = true;
        batcher->in_flight++;
        server_post(batcher->server, run_batch, batch);
    }
}

static Batch *batch_for(Batcher *batcher, const GraphClient *client, uint64_t essence,
                        int64_t rows) {
    uint64_t version = runtime_variables_version(client->runtime);
    for (GList *link = batcher->batches.tail; link; link = link->prev) {
        Batch *batch = link->data;
        if (batch->essence == essence && batch->runtime == client->runtime &&
            batch->variables_version == version && batch->rows + rows <= MOST_ROWS)
            return batch;
    }
    Batch *batch = g_new(Batch, 1);
    *batch = (Batch){batcher, client->runtime, essence, version,
                     g_array_new(false, false, sizeof(Step))};
    g_queue_push_tail(&batcher->batches, batch);
    return batch;
}

static bool is_candidate(Batcher *batcher, const Step *step, int64_t rows) {
    bool has_company = batcher->batches.length > 0 || server_backlog(batcher->server) > 0;
    bool traced = step_is_traced(step);
    return batcher->enabled && has_company && !traced && rows > 0 && rows <= MOST_ROWS / 2 &&
           step->request.targets.count == 0 && step->request.fetches.count > 0 &&
           step->message->wire_bytes <= MOST_STEP_BYTES;
}

bool batcher_take(Batcher *batcher, const Step *step) {
    int64_t rows = rows_of(&step->request);
    if (!is_candidate(batcher, step, rows))
        return false;
    RowAnalysis analysis = analysis_of(step->client, &step->request);
    if (!analysis.eligible)
        return false;
    if (batcher->waiting_steps >= MOST_WAITING_STEPS) {
        Error error;
        error_set(&error, ERROR_EXHAUSTED, "the server's queue is full: %d steps wait for a batch",
                  MOST_WAITING_STEPS);
        step_fail(step, &error);
        return true;
    }
    Batch *batch = batch_for(batcher, step->client, analysis.essence, rows);
    graph_client_retain(step->client);
    rpc_call_retain(step->call);
    rpc_message_retain(step->message);
    g_array_append_vals(batch->steps, step, 1);
    batch->rows += rows;
    batcher->waiting_steps++;
    launch(batcher);
    return true;
}
