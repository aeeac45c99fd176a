// What the master may ask of a worker at any time, and the worker's answer.
#pragma once

#include "worker/collectives/cluster.h"
#include "worker/execute/recorder.h"
#include "worker/worker.h"

// One worker's end. It answers from the recorder and from the status that it was last given.
typedef struct Observer Observer;

// All ranks call these together. Borrows the recorder.
Observer *observer_open(const Cluster *cluster, Recorder *recorder);
void observer_close(Observer *observer);

void observer_update(Observer *observer, const StoreStatus *status);

// On the master, from any thread; see worker.h. The first empties every worker's trace.
Events observer_collect_trace(Observer *observer, Arena *arena);
Events observer_control_log(Observer *observer, const LogRequest *request, Arena *arena);
WorkerStatus *observer_collect_status(Observer *observer, Arena *arena);
