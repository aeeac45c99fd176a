#include "master/import/device.h"

#include <glib.h>
#include <string.h>

// What follows `key` in a name's part, or NULL if that is left open.
static const char *value_of(char *const *parts, const char *key) {
    for (; *parts; parts++)
        if (g_str_has_prefix(*parts, key) && strcmp(*parts + strlen(key), "*") != 0)
            return *parts + strlen(key);
    return NULL;
}

bool device_pin(const char *device, Pin *pin, Error *error) {
    if (!pin->is_set && !strstr(device, "job:rank"))
        return true;
    g_auto(GStrv) parts = g_strsplit(device, "/", -1);
    const char *job = value_of(parts, "job:");
    const char *task = value_of(parts, "task:");
    if (job ? strcmp(job, "rank") != 0 : !pin->is_set) {
        *pin = (Pin){0};
        return true;
    }
    guint64 worker = 0;
    if (task && !g_ascii_string_to_unsigned(task, 10, 0, INT_MAX, &worker, NULL))
        return FAIL(error, ERROR_INVALID, "the device '%.200s' names no worker", device);
    if (task)
        *pin = (Pin){true, (int)worker};
    return true;
}
