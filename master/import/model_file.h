// The files that hold graphs, in binary or as text.
#pragma once

#include "common/formats/protobuf.h"

// A GraphDef or a SavedModel that has at least one node or graph. Errors call the file "it".
void *read_model_file(Arena *arena, const char *path, const ProtobufCMessageDescriptor *kind,
                      Error *error);

// The path of a folder's saved_model.pb or saved_model.pbtxt, or NULL. Release with g_free.
char *saved_model_file(const char *folder);
