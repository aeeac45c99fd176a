// Where in a step the variables are written.
#pragma once

#include "common/ir/ir.h"

// A product that ends in an update keeps both of its factors alive while it waits. This moves each
// one of the main region up to the first place at which it can still write in place: after the
// step's last check, and the last reader of what it overwrites.
void advance_updates(Program *program);
