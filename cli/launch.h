// `-n N`: starting workers on this machine.
#pragma once

#include "common/base/arena.h"

typedef struct {
    int workers;
    char *const *arguments; // they end with NULL, and leave out the program's name
    bool has_checkpoints;   // so that a signal asks the ranks to stop, and does not end them
    int restarts;           // after failures
} Launch;

// Runs this program under mpirun, over shared memory and loopback only. Returns the exit status,
// once no rank is left.
int launch_workers(const Launch *launch);

// For a rank: the launch's arguments, or those that it was given if another launcher started it.
// NULL on failure.
char *const *launch_arguments(char *const *given, Arena *arena, Error *error);
