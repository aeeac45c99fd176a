// A folder of a job's checkpoints: "shoal-STEP" bundles, and TensorFlow's state files.
#pragma once

#include "common/base/arena.h"

typedef struct Shelf Shelf;
typedef LIST(int64_t) Steps;

bool steps_include(Steps steps, int64_t step);

// Makes the folder if need be, keeps other jobs out of it until `arena` is freed, and removes what
// a killed job left half written. NULL on failure.
Shelf *shelf_open(Arena *arena, const char *folder, Error *error);

const char *shelf_prefix(const Shelf *shelf, int64_t step, Arena *arena);
Steps shelf_steps(const Shelf *shelf, Arena *arena); // the newest first

// What the state file names, as TensorFlow's savers leave it, or "" if there is no such file. NULL
// on failure.
const char *shelf_named(const Shelf *shelf, Arena *arena, Error *error);

// A name in the folder. Only its last part counts, since the folder may have moved.
const char *shelf_path(const Shelf *shelf, const char *name, Arena *arena);

// After the checkpoint of `step` is written: names it in the state files, and removes all but the
// latest few and the best, which may be 0 for none.
bool shelf_publish(const Shelf *shelf, int64_t step, int64_t best_step, Error *error);
