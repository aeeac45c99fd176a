#pragma once

#include "common/ir/ir.h"

// As prune, but the inputs stay. It also forgets run-time sizes, whose masks are in the program by
// now, so that a pass can use the builder without having them applied again.
void remove_dead_code(Program *program);
