// Which load of a product goes through a panel, and how.
#pragma once

#include "worker/codegen/cpu/nest.h"

// What a term costs for each point, in instructions, if it is a load that rows can share as vectors
// along `loop`, as it lies or once a panel has turned it. Infinite for any other.
double panel_load_cost(const Kernel *k, const Dims *spans, const Term *term, int loop);

// Fills `nest->panel`, given the tile. The loops that a panel does not depend on go inside those
// that it does.
void choose_panel(const Kernel *k, const Dims *spans, Nest *nest);
