#include "master/report/chrome_trace.h"

#include "master/report/json.h"

#include <inttypes.h>
#include <stdio.h>

static cJSON *create_entry(const char *phase, const char *name, int rank) {
    cJSON *entry = cJSON_CreateObject();
    json_add_text(entry, "ph", phase);
    json_add_text(entry, "name", name);
    cJSON_AddNumberToObject(entry, "pid", rank);
    cJSON_AddNumberToObject(entry, "tid", rank);
    return entry;
}

static cJSON *name_lane(int rank) {
    cJSON *entry = create_entry("M", "process_name", rank);
    g_autofree char *name = g_strdup_printf("worker %d", rank);
    json_add_text(cJSON_AddObjectToObject(entry, "args"), "name", name);
    return entry;
}

static void add_microseconds(cJSON *object, const char *key, int64_t nanoseconds) {
    cJSON_AddNumberToObject(object, key, (double)nanoseconds / 1000);
}

static cJSON *slice_of(const Event *event, int64_t origin) {
    cJSON *entry = create_entry("X", event->name, event->rank);
    json_add_text(entry, "cat", event_kind_name(event->kind));
    add_microseconds(entry, "ts", event->start - origin);
    add_microseconds(entry, "dur", event->duration);
    cJSON *arguments = cJSON_AddObjectToObject(entry, "args");
    cJSON_AddNumberToObject(arguments, "step", (double)event->step);
    if (*event->op)
        json_add_text(arguments, "op", event->op);
    if (*event->detail)
        json_add_text(arguments, "detail", event->detail);
    if (event->bytes > 0)
        cJSON_AddNumberToObject(arguments, "bytes", (double)event->bytes);
    if (event->busy > 0)
        add_microseconds(arguments, "busy_us", event->busy);
    return entry;
}

// An entry at a time, since a tree of them all would be many times the trace's size.
static void write_entry(FILE *file, bool first, cJSON *entry) {
    g_autofree char *line = json_finish(entry, false);
    fprintf(file, "%s%s", first ? " " : ",", line);
}

bool chrome_trace_write(const Events *trace, int workers, const char *path, Error *error) {
    FILE *file = fopen(path, "we");
    if (!file)
        return FAIL_ERRNO(error, "cannot write %s", path);
    int64_t origin = INT64_MAX;
    for (int i = 0; i < trace->events.count; i++)
        origin = MIN(origin, trace->events.at[i].start);
    fprintf(file, "{\"otherData\":{\"dropped\":%" PRId64 "},\"traceEvents\":[\n", trace->dropped);
    for (int rank = 0; rank < workers; rank++)
        write_entry(file, rank == 0, name_lane(rank));
    for (int i = 0; i < trace->events.count; i++)
        write_entry(file, false, slice_of(&trace->events.at[i], origin));
    fputs("]}\n", file);
    bool written = !ferror(file);
    return (fclose(file) == 0 && written) || FAIL_ERRNO(error, "cannot write %s", path);
}
