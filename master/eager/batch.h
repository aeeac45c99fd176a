// Running a sequence of steps as one program, which is kept for the next such sequence.
#pragma once

#include "master/eager/value.h"

typedef struct BatchRunner BatchRunner;

BatchRunner *batch_runner_create(Ledger *ledger, const Target *target);
void batch_runner_free(BatchRunner *runner);

// Runs the first `count` of `total` steps, whose operands none but they may still have to make.
// Stores the results that are pinned, that the other steps use, or that are likely to be used, and
// defers the rest. A step with a failed operand is left out, and its results fail too.
// After a failure nothing has changed, except perhaps variables that a lone step updates in place.
bool batch_run(BatchRunner *runner, Step *const *steps, int count, int total, Error *error);
