// Making a program fit in the workers' memory, or saying what would make it.
#pragma once

#include "master/compile.h"

// The passes from partitioning to the memory plan. They take the target's limit only as an aim.
typedef bool (*Placer)(Program *program, const Target *target, const CompileObserver *observer,
                       Error *error);

// False if the program is sure to fit, whatever is still done to it for speed.
bool may_outgrow_limit(const Program *program, const Target *target);

// Places an optimised program, again if its memory plan turns out larger than the search expected.
// Fails as compile_program does.
bool fit_program(Program *program, const Target *target, Placer place,
                 const CompileObserver *observer, Error *error);
