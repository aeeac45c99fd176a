#pragma once

#include "master/compile.h"

// In loops with a known number of trips, turns the products that no later trip needs into single
// large ones before or after the loop: those of a list's elements with fixed weights, and running
// totals such as weights' gradients. That changes rounding, and takes a bounded amount of memory.
// In all loops, fixed weights are transposed beforehand.
bool move_products_out_of_loops(Program *program, const Target *target, Error *error);
