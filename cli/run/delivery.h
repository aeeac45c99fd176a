// A job's results, on standard output and in files.
#pragma once

#include "cli/outputs.h"
#include "master/job/runner.h"

// One output for each of the job's files, and then one for the trace. NULL on failure.
Outputs *delivery_create(const Job *job, const char *trace, Error *error);

// Gives the files of a job that has batches their working paths, in `arena`. With checkpoints those
// outlast the process.
bool delivery_begin(Job *job, Outputs *outputs, Arena *arena, Error *error);

// Prints the last step's fetches, and writes the drafts of those that go to files.
bool delivery_complete(const Job *job, const Runner *runner, Outputs *outputs, Error *error);

// Then puts all files in their places. Until now, a failure has left the working files as they are.
bool delivery_publish(const Job *job, const Runner *runner, Outputs *outputs, Error *error);

// For an error that names a draft: the user knows the file by the name that they gave it.
bool fail_to_write(const char *draft, const char *path, Error *error);
