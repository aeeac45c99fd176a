#include "worker/cpu/bell.h"

#include <glib.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SPINS_PER_CLOCK_READING = 64
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

void bell_ring(Bell *bell) {
    atomic_fetch_add(&bell->rings, 1);
    if (atomic_load(&bell->sleepers) > 0)
        syscall(SYS_futex, &bell->rings, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static bool spin_briefly(Bell *bell, unsigned seen) {
    for (int i = 0; i < SPINS_PER_CLOCK_READING; i++) {
        if (atomic_load(&bell->rings) != seen)
            return true;
        relax();
    }
    return false;
}

static bool spin(Bell *bell, unsigned seen) {
    if (spin_briefly(bell, seen))
        return true;
    int64_t deadline = g_get_monotonic_time() + SPIN_MICROSECONDS;
    while (g_get_monotonic_time() < deadline)
        if (spin_briefly(bell, seen))
            return true;
    return false;
}

unsigned bell_wait(Bell *bell, unsigned seen, bool crowded) {
    if (crowded || !spin(bell, seen)) {
        atomic_fetch_add(&bell->sleepers, 1);
        while (atomic_load(&bell->rings) == seen)
            syscall(SYS_futex, &bell->rings, FUTEX_WAIT, seen, NULL, NULL, 0);
        atomic_fetch_sub(&bell->sleepers, 1);
    }
    return atomic_load(&bell->rings);
}
