// `--export`: a SavedModel again, with its variables as they are now.
#pragma once

#include "master/job/saving/snapshot.h"

// Fails unless the model is a SavedModel, and the folder is new, empty or another SavedModel's.
// `checkpoints` is the job's folder of those, or NULL.
bool export_check(const Model *model, const char *folder, const char *checkpoints, Error *error);

// The graph comes last, so that a folder that has one is whole.
bool export_model(const Keeper *keeper, const Model *model, const char *folder, Error *error);
