#include "common/events/event.h"

#include <time.h>

const char *event_kind_name(EventKind kind) {
    static const char *const names[EVENT_KIND_COUNT] = {
        [EVENT_ORDER] = "order",         [EVENT_TRANSFER] = "transfer",
        [EVENT_KERNEL] = "kernel",       [EVENT_LIBRARY] = "library",
        [EVENT_COPY] = "copy",           [EVENT_STAGE] = "stage",
        [EVENT_CONTROL] = "control",     [EVENT_COLLECTIVE] = "collective",
        [EVENT_AGREEMENT] = "agreement", [EVENT_RPC] = "rpc",
    };
    return names[kind];
}

int64_t event_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
