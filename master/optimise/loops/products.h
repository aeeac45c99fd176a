#pragma once

#include "master/compile.h"

// In loops with a known number of trips, turns the products that no later trip needs into single
// large ones before or after the loop: those of a list's elements with fixed weights, and running
// totals such as weights' gradients. That changes rounding, and takes a bounded amount of memory.
bool move_products_out_of_loops(Program *program, const Target *target, Error *error);

// In all loops, gives the products that stay a copy of their fixed weights, made before the loop,
// that lies in the order in which they read it.
bool pack_weights_of_loops(Program *program, const Target *target, Error *error);
