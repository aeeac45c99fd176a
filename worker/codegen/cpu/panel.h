// Which load of a product goes through a panel, and how.
#pragma once

#include "worker/codegen/cpu/nest.h"

// What a term costs for each point if it is a load that a panel would turn so that vectors can run
// along `loop`, in instructions. Infinite for any other.
double transposing_panel_cost(const Kernel *k, const Dims *spans, const Term *term, int loop);

// Fills `nest->panel`, given the tile. The loops that a panel does not depend on go inside those
// that it does.
void choose_panel(const Kernel *k, const Dims *spans, Nest *nest);
