// Where in a step the variables are written.
#pragma once

#include "common/ir/ir.h"

// An update that is a product's or a large sum's epilogue keeps the operands alive while it waits.
// This moves each one of the main region up to the first place at which it can still write in
// place: after the step's last check, and the last reader of what it overwrites.
void advance_updates(Program *program);
