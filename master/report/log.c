#include "master/report/log.h"

#include "master/report/json.h"
#include "master/report/table.h"

#include <inttypes.h>
#include <stdio.h>

RankText rank_text(int rank) {
    RankText out = {"outside"};
    if (rank == EVERY_RANK)
        out = (RankText){"all"};
    else if (rank >= 0)
        snprintf(out.text, sizeof out.text, "worker %d", rank);
    return out;
}

static const char *time_of_day(Arena *arena, int64_t nanoseconds) {
    g_autoptr(GDateTime) epoch = g_date_time_new_from_unix_utc(0);
    g_autoptr(GDateTime) time = g_date_time_add(epoch, nanoseconds / 1000);
    g_autofree char *text = g_date_time_format(time, "%H:%M:%S.%f");
    return arena_printf(arena, "%s", text);
}

char *log_to_text(const Events *log) {
    g_autoptr(Table) table = table_create();
    if (log->events.count > 0)
        TABLE_ROW(table, 0, "UTC", "Step", "Worker", "Kind", "Op", "From", "To", "Bytes", "Time",
                  "Node");
    for (int i = 0; i < log->events.count; i++) {
        const Event *event = &log->events.at[i];
        g_autoptr(Arena) arena = arena_create();
        TABLE_ROW(
            table, 0, time_of_day(arena, event->start),
            arena_printf(arena, "%" PRId64, event->step), arena_printf(arena, "%d", event->rank),
            event_kind_name(event->kind), event->op, rank_text(event->from).text,
            rank_text(event->to).text, arena_printf(arena, "%" PRId64, event->bytes),
            arena_printf(arena, "%.1f us", (double)event->duration / 1000),
            arena_printf(arena, "%s%s%s", event->name, *event->detail ? ": " : "", event->detail));
    }
    return table_text(table);
}

static void add_rank(cJSON *object, const char *key, int rank) {
    if (rank >= 0)
        json_add_integer(object, key, rank);
    else
        json_add_text(object, key, rank_text(rank).text);
}

char *log_to_json(const Events *log) {
    GString *text = g_string_new("");
    for (int i = 0; i < log->events.count; i++) {
        const Event *event = &log->events.at[i];
        cJSON *record = cJSON_CreateObject();
        json_add_integer(record, "step", event->step);
        json_add_integer(record, "rank", event->rank);
        json_add_text(record, "kind", event_kind_name(event->kind));
        json_add_text(record, "op", event->op);
        json_add_text(record, "node", event->name);
        add_rank(record, "from", event->from);
        add_rank(record, "to", event->to);
        json_add_integer(record, "bytes", event->bytes);
        json_add_integer(record, "start_ns", event->start);
        json_add_integer(record, "duration_ns", event->duration);
        json_add_text(record, "detail", event->detail);
        g_autofree char *line = json_finish(record, false);
        g_string_append(text, line);
    }
    return g_string_free(text, false);
}
