// Dividing a program among the workers.
#pragma once

#include "master/compile.h"

// Fails if a node is pinned to a worker that does not exist.
bool check_pins(const Region *region, int workers, Error *error);

// Gives each node its split and each value its layout, and puts collectives where layouts differ.
// A replicated value serves wherever a split one is wanted, except as a region's result or a
// loop's starting value, which have exactly their layout. A view has its operand's layout.
bool partition(Program *program, const Target *target, Error *error);
