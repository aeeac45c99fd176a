// Compiled kernels on disk, in a private folder of the user's cache. Each key has one of a fixed
// number of files, so the folder's size is bounded. Any trouble with it only costs a compilation.
#pragma once

#include <glib.h>
#include <xxhash.h>

// NULL if the object is not there, whole.
GBytes *object_file_read(XXH128_hash_t key);
void object_file_write(XXH128_hash_t key, GBytes *object);
