#include "tests/fuzz/cluster.h"

enum {
    MEMORY_BYTES = 16 << 20
};

Workers *fuzz_workers(void) {
    static Workers *workers;
    Error error;
    if (!workers && !(workers = workers_start(&(WorkerOptions){1, MEMORY_BYTES}, &error)))
        g_error("%s", error.message);
    return workers;
}

const Target *fuzz_target(void) {
    static const Target target = {.workers = 1, .threads = 1, .memory_limit = MEMORY_BYTES};
    return &target;
}
