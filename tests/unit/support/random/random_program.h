// Seeded random programs over every primitive that a user's graph can produce.
//
// Their results do not depend on the order of any sum, on the sign of a zero or on a NaN's bits:
// floats are made small integers before they are accumulated, and what a special function gives is
// only ever an output. So all other outputs must be exactly what plain evaluation gives.
#pragma once

#include "tests/unit/support/programs.h"

typedef struct {
    uint32_t seed;
    int max_steps; // 0 for no limit. A lower limit gives the beginning of the same program.
    bool inexact;  // gives up the promise above: data are fractions, and anything may follow them
} Recipe;

typedef struct {
    Program *program; // its arena owns the rest
    Bindings inputs;
    double *ulps; // for each output, how far it may be from plain evaluation
    int steps;
} RandomProgram;

// With SHOAL_LARGE in the environment, a program is one large operation.
RandomProgram random_program(Recipe recipe);

// Pins runs of the program's nodes to workers, and leaves others free. The choice depends only on
// the program and the number of workers.
void pin_at_random(Program *program, int workers);

// For Target.choose: draws meshes, cuts and pins at random. A node often follows an operand, so
// that long stretches fuse as they would under the search.
void split_at_random(Program *program);

// For Target.distort.
double price_at_random(double seconds);

// Whether the generator has an entry for the primitive, and whether that says to generate it.
bool primitive_is_listed(const Primitive *primitive);
bool primitive_is_generated(const Primitive *primitive);

// [0, usual_count), unless SHOAL_SEEDS gives FIRST:COUNT.
Range seed_range(int usual_count);

// Runs a program in some way, and may change it. The outputs belong to `arena` or the program.
typedef bool (*Runner)(void *context, Program *program, const Bindings *inputs, Arena *arena,
                       Tensors *outputs, Error *error);

// Counts the programs for which the runner does not give what plain evaluation does, failure
// included. For each it prints the shortest beginning of the program that is wrong, cut down to
// the wrong output if that is enough. A crash prints its seed.
int count_disagreements(Range seeds, Runner runner, void *context);
