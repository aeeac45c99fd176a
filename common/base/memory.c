#include "common/base/memory.h"

#include "common/base/numbers.h"

#include <glib.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HUGE_PAGE_BYTES = 2 << 20
};

int64_t memory_of_machine(void) {
    static _Atomic int64_t known; // asking is a system call
    if (known == 0)
        known = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return known;
}

void *memory_allocate(int64_t bytes, Error *error) {
    // Linux would promise more than the machine has, and kill the process when it is touched.
    int64_t physical = memory_of_machine();
    int64_t alignment = bytes >= HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : MEMORY_ALIGNMENT;
    size_t size = (size_t)round_up(MAX(bytes, 1), alignment);
    void *data = bytes <= physical ? aligned_alloc((size_t)alignment, size) : NULL;
    if (!data) {
        g_autofree char *amount = g_format_size_full((guint64)bytes, G_FORMAT_SIZE_IEC_UNITS);
        error_set(error, ERROR_EXHAUSTED, "cannot allocate %s of memory", amount);
        return NULL;
    }
    // Not for the last few bytes, which would then take a whole huge page.
    if (alignment == HUGE_PAGE_BYTES)
        madvise(data, (size_t)(bytes - bytes % HUGE_PAGE_BYTES), MADV_HUGEPAGE);
    return data;
}

void memory_discard(void *data, size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), before = -(uintptr_t)data % page;
    if (bytes >= before + page)
        madvise((char *)data + before, (bytes - before) / page * page, MADV_DONTNEED);
}
