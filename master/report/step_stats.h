// Events as TensorFlow's StepStats, with a device for each worker.
#pragma once

#include "common/events/event.h"
#include "protos/tensorflow/step_stats.pb-c.h"

// It belongs to the arena.
Tensorflow__StepStats *step_stats_of(const Event *events, int count, Arena *arena);
