// `--time`.
#pragma once

#include <glib.h>

typedef struct Stopwatch Stopwatch;

// Notes when the program started. Set-up is counted from then.
void stopwatch_mark_start(void);

// Ends set-up, and starts the first of `steps` steps.
Stopwatch *stopwatch_create(gint64 steps);
void stopwatch_free(Stopwatch *stopwatch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stopwatch, stopwatch_free)

// Ends a step and starts the next.
void stopwatch_lap(Stopwatch *stopwatch);

// Prints one line to standard error.
void stopwatch_report(Stopwatch *stopwatch);
