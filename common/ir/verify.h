#pragma once

#include "common/ir/ir.h"

// Checks that regions are closed and in order, that every node passes its shape rule with the
// types that it has, and that cuts and layouts agree with the dimension rules.
bool program_verify(const Program *program, Error *error);
