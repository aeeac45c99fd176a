#pragma once

#include "master/compile.h"

// Whether a compiled program is left to worker 0, while the others sleep: the planner has split
// nothing, and the results are small enough to send if the others ever need them.
bool runs_solo(const Program *compiled, const Target *target);
