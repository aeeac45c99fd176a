// Putting what a program's port stands for on the workers, unless it is there already.
#pragma once

#include "master/session/loaded.h"

// For an input with a tensor, saved weights or a recipe. A recipe is used up. The workers keep the
// result at least until `arena` is freed. NULL on failure.
const Constant *place_input(const Runtime *runtime, const Port *port, Layout layout, Arena *arena,
                            Error *error);
