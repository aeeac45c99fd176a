// A counter that threads or processes wait on: they spin briefly, and then sleep on a futex.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    CACHE_LINE_BYTES = 64,
    // Several times what waking a sleeper costs, so that back-to-back work never pays for it.
    SPIN_MICROSECONDS = 250,
};

// All zeros is a bell that has not rung. It may lie in memory that processes share.
typedef struct {
    atomic_uint rings;
    atomic_uint sleepers;
} Bell;

// What the ringer wrote beforehand is visible to those who see the ring.
void bell_ring(Bell *bell);

// Waits until the number of rings is other than `seen`, and returns it. Where threads outnumber
// processors (`crowded`), spinning would only delay the ringer, so it sleeps at once.
unsigned bell_wait(Bell *bell, unsigned seen, bool crowded);
