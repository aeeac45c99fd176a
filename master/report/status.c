#include "master/report/status.h"

#include "master/report/json.h"
#include "master/report/table.h"

#include <inttypes.h>

static const char *count_cell(Arena *arena, int64_t count) {
    return arena_printf(arena, "%" PRId64, count);
}

static const char *bytes_cell(Arena *arena, int64_t bytes) {
    char *text = bytes_text(bytes);
    arena_adopt(arena, text, g_free);
    return text;
}

static void tabulate_workers(Table *table, Arena *arena, const Status *status) {
    table_add_heading(table, "Workers");
    TABLE_ROW(table, 1, "Rank", "Host", "Process", "Threads", "State", "Tensors", "Working",
              "Resident", "Limit");
    for (int rank = 0; rank < status->worker_count; rank++) {
        const WorkerStatus *worker = &status->workers[rank];
        const StoreStatus *store = &worker->store;
        TABLE_ROW(table, 1, count_cell(arena, rank), worker->host, count_cell(arena, worker->pid),
                  count_cell(arena, store->threads), worker->busy ? "busy" : "idle",
                  bytes_cell(arena, store->tensor_bytes), bytes_cell(arena, store->working_bytes),
                  bytes_cell(arena, worker->resident_bytes),
                  store->memory_limit ? bytes_cell(arena, store->memory_limit) : "none");
    }
}

static void tabulate_sessions(Table *table, Arena *arena, const SessionStatuses *sessions) {
    table_add_heading(table, "Sessions: %d", sessions->count);
    if (sessions->count > 0)
        TABLE_ROW(table, 1, "Kind", "Client", "Runs", "Compilations");
    for (int i = 0; i < sessions->count; i++) {
        const SessionStatus *session = &sessions->at[i];
        TABLE_ROW(table, 1, session->kind, session->client, count_cell(arena, session->runs),
                  count_cell(arena, session->compilations));
    }
}

// The master's status, with all workers' records and drops, and the most kernels that any has.
static WorkerStatus overall(const Status *status) {
    WorkerStatus all = status->workers[0];
    for (int rank = 1; rank < status->worker_count; rank++) {
        all.log_records += status->workers[rank].log_records;
        all.log_dropped += status->workers[rank].log_dropped;
        all.store.kernels = MAX(all.store.kernels, status->workers[rank].store.kernels);
    }
    return all;
}

char *status_to_text(const Status *status) {
    g_autoptr(Arena) arena = arena_create();
    g_autoptr(Table) workers = table_create();
    g_autoptr(Table) sessions = table_create();
    tabulate_workers(workers, arena, status);
    tabulate_sessions(sessions, arena, &status->sessions);
    g_autofree char *workers_text = table_text(workers);
    g_autofree char *sessions_text = table_text(sessions);
    WorkerStatus all = overall(status);
    return g_strdup_printf("Shoal " SHOAL_VERSION ", up for %" PRId64 " s; steps: %" PRId64
                           "; waiting requests: %d\n"
                           "Logging is %s; records: %" PRId64 "; dropped: %" PRId64 "\n"
                           "Cached programs: %" PRId64 "; kernels: %" PRId64 "\n\n%s\n%s",
                           status->uptime_seconds, all.steps, status->waiting_requests,
                           all.logging ? "on" : "off", all.log_records, all.log_dropped,
                           all.store.programs, all.store.kernels, workers_text, sessions_text);
}

static void describe_worker(cJSON *object, int rank, const WorkerStatus *worker) {
    json_add_integer(object, "rank", rank);
    json_add_text(object, "host", worker->host);
    json_add_integer(object, "pid", worker->pid);
    json_add_integer(object, "threads", worker->store.threads);
    cJSON_AddBoolToObject(object, "busy", worker->busy);
    cJSON_AddBoolToObject(object, "logging", worker->logging);
    json_add_integer(object, "tensors", worker->store.tensors);
    json_add_integer(object, "tensor_bytes", worker->store.tensor_bytes);
    json_add_integer(object, "working_bytes", worker->store.working_bytes);
    json_add_integer(object, "resident_bytes", worker->resident_bytes);
    json_add_integer(object, "memory_limit", worker->store.memory_limit);
}

static void describe_session(cJSON *object, const SessionStatus *session) {
    json_add_text(object, "kind", session->kind);
    json_add_text(object, "client", session->client);
    json_add_integer(object, "runs", session->runs);
    json_add_integer(object, "compilations", session->compilations);
}

char *status_to_json(const Status *status) {
    WorkerStatus all = overall(status);
    cJSON *root = cJSON_CreateObject();
    json_add_text(root, "version", SHOAL_VERSION);
    json_add_integer(root, "uptime_seconds", status->uptime_seconds);
    json_add_integer(root, "steps", all.steps);
    json_add_integer(root, "waiting_requests", status->waiting_requests);
    cJSON *log = cJSON_AddObjectToObject(root, "log");
    cJSON_AddBoolToObject(log, "enabled", all.logging);
    json_add_integer(log, "records", all.log_records);
    json_add_integer(log, "dropped", all.log_dropped);
    cJSON *caches = cJSON_AddObjectToObject(root, "caches");
    json_add_integer(caches, "programs", all.store.programs);
    json_add_integer(caches, "kernels", all.store.kernels);
    cJSON *batching = cJSON_AddObjectToObject(root, "batching");
    json_add_integer(batching, "merged_batches", status->batching.merged_batches);
    json_add_integer(batching, "merged_steps", status->batching.merged_steps);
    json_add_integer(batching, "limit", status->batching.limit);
    cJSON *workers = cJSON_AddArrayToObject(root, "workers");
    for (int rank = 0; rank < status->worker_count; rank++)
        describe_worker(json_append_object(workers), rank, &status->workers[rank]);
    cJSON *sessions = cJSON_AddArrayToObject(root, "sessions");
    for (int i = 0; i < status->sessions.count; i++)
        describe_session(json_append_object(sessions), &status->sessions.at[i]);
    return json_finish(root, true);
}
