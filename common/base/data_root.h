// The files that graphs may touch. A batch job's graph may touch any, as its user may. A server
// confines all of its clients' graphs, for good, so this belongs to the process.
#pragma once

#include "common/base/arena.h"

// `root` is a folder's real path, and is borrowed. NULL allows no file at all.
void data_root_confine(const char *root);

// The path by which to open, create or rename a file that a graph names. Once confined, a relative
// path starts at the root, and one that leads outside it, by ".." or a symbolic link, gives NULL
// and ERROR_DENIED. The file need not exist.
const char *data_root_resolve(Arena *arena, const char *path, Error *error);
