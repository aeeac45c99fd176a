// A trace as chrome://tracing and Perfetto read it, with a lane for each worker.
#pragma once

#include "common/events/event.h"

bool chrome_trace_write(const Events *trace, int workers, const char *path, Error *error);
