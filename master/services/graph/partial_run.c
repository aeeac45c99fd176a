#include "master/services/graph/partial_run.h"

#include <string.h>

enum {
    MOST_PARTIAL_RUNS = 256 // of a session; the oldest makes way
};

typedef struct {
    Arena *arena; // holds the messages that the rest borrows from
    const char *handle;
    Request whole;     // the feeds so far, the fetches so far, and the targets
    GHashTable *unfed; // names
    GHashTable *unfetched;
    bool committed;
} PartialRun;

static void free_run(void *run) {
    arena_free(((PartialRun *)run)->arena);
}

void partial_runs_clear(GQueue *runs) {
    g_queue_clear_full(runs, free_run);
}

static void keep_message(PartialRun *run, RpcMessage *message) {
    arena_adopt(run->arena, rpc_message_retain(message), (GDestroyNotify)rpc_message_release);
}

static GHashTable *name_set(Arena *arena, Names names) {
    GHashTable *set = g_hash_table_new(g_str_hash, g_str_equal);
    arena_adopt(arena, set, (GDestroyNotify)g_hash_table_unref);
    for (int i = 0; i < names.count; i++)
        g_hash_table_add(set, (char *)names.at[i]);
    return set;
}

const char *partial_run_set_up(GraphClient *client, RpcMessage *setup_request, Error *error) {
    const Tensorflow__PartialRunSetupRequest *setup = setup_request->body;
    Names feeds = names_of(setup->feed, setup->n_feed);
    Names fetches = names_of(setup->fetch, setup->n_fetch);
    Names targets = names_of(setup->target, setup->n_target);
    if (!graph_client_check_names(client, feeds, error) ||
        !graph_client_check_names(client, fetches, error) ||
        !graph_client_check_names(client, targets, error))
        return NULL;
    Arena *arena = arena_create();
    PartialRun *run = ARENA_NEW(arena, PartialRun);
    g_autofree char *handle = g_uuid_string_random();
    *run = (PartialRun){arena,
                        arena_printf(setup_request->arena, "%s", handle),
                        {.targets = targets},
                        name_set(arena, feeds),
                        name_set(arena, fetches)};
    keep_message(run, setup_request);
    g_queue_push_head(&client->partial_runs, run);
    if (client->partial_runs.length > MOST_PARTIAL_RUNS)
        free_run(g_queue_pop_tail(&client->partial_runs));
    return run->handle;
}

static bool take_name(GHashTable *pending, const char *name, const char *done, Error *error) {
    return g_hash_table_remove(pending, name) ||
           FAIL(error, ERROR_INVALID,
                "'%.200s' has already been %s, or was not specified in partial_run_setup", name,
                done);
}

static bool take_names(PartialRun *run, const Request *request, Error *error) {
    for (int i = 0; i < request->feeds.count; i++) {
        if (!take_name(run->unfed, request->feeds.at[i].name, "fed", error))
            return false;
        LIST_PUSH(run->arena, &run->whole.feeds, request->feeds.at[i]);
    }
    for (int i = 0; i < request->fetches.count; i++)
        if (!take_name(run->unfetched, request->fetches.at[i], "fetched", error))
            return false;
    return request->targets.count == 0 ||
           FAIL(error, ERROR_INVALID, "a partial run takes its targets in partial_run_setup");
}

static bool is_among(const void *sources, Source source) {
    const Sources *list = sources;
    for (int i = 0; i < list->count; i++)
        if (list->at[i].node == source.node && list->at[i].index == source.index)
            return true;
    return false;
}

static void add_source(Arena *arena, const Graph *graph, const char *name, Sources *sources) {
    Source source;
    Error impossible; // the setup checked the names
    if (graph_find(graph, name, &source, &impossible))
        LIST_PUSH(arena, sources, source);
}

// The graph might well compute a tensor for which a feed is still to come.
static bool check_computable(const PartialRun *run, const Graph *graph, Names fetches,
                             Error *error) {
    g_autoptr(Arena) arena = arena_create();
    Sources fed = {0}, roots = {0}, awaited = {0};
    for (int i = 0; i < run->whole.feeds.count; i++)
        add_source(arena, graph, run->whole.feeds.at[i].name, &fed);
    for (int i = 0; i < fetches.count; i++)
        add_source(arena, graph, fetches.at[i], &roots);
    g_autoptr(GList) unfed = g_hash_table_get_keys(run->unfed);
    for (GList *link = unfed; link; link = link->next)
        add_source(arena, graph, link->data, &awaited);
    NodeIds needed;
    if (!graph_order(arena, graph, roots, is_among, &fed, &needed, error))
        return false;
    for (int i = 0; i < needed.count; i++) {
        const GraphNode *node = &graph->nodes.at[needed.at[i]];
        for (int j = 0; j < node->inputs.count; j++)
            LIST_PUSH(arena, &roots, node->inputs.at[j]);
    }
    for (int i = 0; i < roots.count; i++)
        if (is_among(&awaited, roots.at[i]))
            return FAIL(error, ERROR_INVALID,
                        "the fetches can't be computed from the feeds so far: they need '%.200s'",
                        graph->nodes.at[roots.at[i].node].name);
    return true;
}

// Returns whether the step succeeded.
static bool advance(PartialRun *run, const Step *step) {
    Names now = step->request.fetches, all = {0};
    for (int i = 0; i < now.count + run->whole.fetches.count; i++)
        LIST_PUSH(run->arena, &all,
                  i < now.count ? now.at[i] : run->whole.fetches.at[i - now.count]);
    run->whole.fetches = all;
    bool commits = !run->committed && g_hash_table_size(run->unfetched) == 0 &&
                   (run->whole.targets.count == 0 || g_hash_table_size(run->unfed) == 0);
    run->committed |= commits;
    Request trial = {run->whole.feeds, now, .keeps_nothing = true};
    return step_perform_as(step, commits ? &run->whole : &trial);
}

bool partial_run_continue(const Step *step, Error *error) {
    GQueue *runs = &step->client->partial_runs;
    GList *link = runs->head;
    while (link && strcmp(((PartialRun *)link->data)->handle, step->run->partial_run_handle) != 0)
        link = link->next;
    if (!link)
        return FAIL(error, ERROR_INVALID,
                    "there is no such partial run: it is over, has failed, or needs "
                    "partial_run_setup");
    PartialRun *run = link->data;
    keep_message(run, step->message);
    bool valid = take_names(run, &step->request, error) &&
                 check_computable(run, &step->client->model->graph, step->request.fetches, error);
    if (!valid || !advance(run, step) || (run->committed && g_hash_table_size(run->unfed) == 0)) {
        g_queue_delete_link(runs, link);
        free_run(run);
    }
    return valid;
}
