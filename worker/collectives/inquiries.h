// Questions from the master that every worker answers within moments, whatever its steps are doing.
// They have a communicator of their own, and on each rank but 0 a thread that mostly sleeps.
#pragma once

#include "worker/collectives/cluster.h"

typedef struct Inquiries Inquiries;

// Runs on the inquiries' thread, or on rank 0 on the thread that asks.
typedef void Respondent(void *context, const void *question, GByteArray *answer);

// All ranks call these together, while no question is under way.
Inquiries *inquiries_open(const Cluster *cluster, Respondent *respond, void *context);
void inquiries_close(Inquiries *inquiries);

typedef struct {
    const void *data;
    size_t bytes;
    int64_t clock_shift; // turns that rank's event_clock into rank 0's
} Answer;

// On rank 0, from any thread. The question is not empty. Gives an answer for each rank.
Answer *inquiries_ask(Inquiries *inquiries, const void *question, size_t bytes, Arena *arena);
