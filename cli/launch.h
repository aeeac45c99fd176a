// `-n N`: starting workers on this machine.
#pragma once

// Runs this program under mpirun with `count` ranks, over shared memory and loopback only.
// `arguments` ends with NULL and leaves out the program's name and `-n`. Returns the exit status,
// once no rank is left.
int launch_workers(int count, char *const *arguments);
