// What the launcher knows of Open MPI's mpirun: its command line, and its way of reporting.
#pragma once

#include "common/base/error.h"

typedef struct {
    char **arguments; // ends with NULL, as does the environment
    char **environment;
    char *folder;        // for the files that it and the ranks share
    int preload;         // a file that holds preload.c's library
    int notes;           // a file that takes what mpirun itself would print
    int whereabouts;     // a file in which the ranks name their latest nodes
    int users_arguments; // a file from which they read those
} Mpirun;

// Call mpirun_release afterwards, even if it fails.
bool mpirun_prepare(Mpirun *mpirun, int ranks, char *const *arguments, Error *error);
void mpirun_release(Mpirun *mpirun);

// Takes mpirun's status from waitpid. Returns true if the ranks ended by their own choice, and so
// have said all that there is to say.
bool mpirun_explain(const Mpirun *mpirun, int status, Error *error);
