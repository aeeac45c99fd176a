// A thread that ends the whole job, with a message, when a worker is lost or stuck.
//
// A worker gets on if it calls watchdog_progress, ends a wait, or uses the processor while it is
// not waiting. So a long kernel is healthy, and a worker that waits is never blamed for another.
#pragma once

#include <stdbool.h>

typedef struct Watchdog Watchdog;

// Before watchdog_begin and after watchdog_end there are no heartbeats, only a deadline on joining
// or leaving the job. With a timeout of 0 it never ends the job.
Watchdog *watchdog_create(double timeout_seconds, int rank);
void watchdog_free(Watchdog *watchdog);

// All ranks call these together. A single worker makes no MPI call.
void watchdog_begin(Watchdog *watchdog, int workers);
void watchdog_end(Watchdog *watchdog);

// Once the worker is not busy, the watchdog no longer reads the names that it was given.
void watchdog_set_busy(Watchdog *watchdog, bool busy);
void watchdog_set_waiting(Watchdog *watchdog, bool waiting);
void watchdog_progress(Watchdog *watchdog, const char *node);

// For the whole process: whether it should get on even while it is not busy.
void watchdog_expect_progress(bool expects);

// For the whole process, and safe in a signal handler. Rank 0 hears of another rank's within a
// second. Once a step has had a few seconds to end, it is impatient.
void watchdog_ask_stop(void);
bool watchdog_stop_is_asked(void);
bool watchdog_is_impatient(const Watchdog *watchdog);
