// SavedModel folders: a graph, its signatures, and what must run before them.
#pragma once

#include "master/import/graph.h"
#include "master/import/import.h"
#include "protos/tensorflow/saved_model.pb-c.h"

typedef Tensorflow__SavedModel SavedModel;

// Reads a folder's saved_model.pb or saved_model.pbtxt. Errors name the path.
Model *saved_model_read(const char *folder, Error *error);

// What a user means by a name: a key of the chosen signature, or else "node" or "node:1".
bool model_find(const Model *model, const char *name, bool is_feed, Source *source, Error *error);

// What a user calls a placeholder: its key in the chosen signature, or else its own name.
const char *model_input_name(const Model *model, int node);
