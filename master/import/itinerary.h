// The order in which a graph's nodes are lowered, with TensorFlow 1's control flow as blocks.
//
// Every input comes first, control inputs too. Where that leaves a choice, nodes that only read go
// before those that update, so that a step's loss is that of the variables it started with.
#pragma once

#include "master/import/nesting.h"

// An output that is made in a block's part and used after the block.
typedef struct {
    Source source;
    int part;
} Export;

// A loop, or a run of nodes under a condition. A condition may take several blocks: its gradient
// uses values from within it after other nodes have used its results.
typedef struct Block {
    const Construct *construct;
    int bounds[3]; // part i has the stops from bounds[i] to bounds[i + 1]
    NodeIds merges;
    LIST(Export) exports;

    struct Block *outer; // the nearest condition's block around this one
    bool closed;
} Block;

// A node, or else a block, whose own stops follow it.
typedef struct {
    int node;
    const Block *block;
} Stop;

typedef struct {
    Nesting nesting;
    LIST(Stop) stops;
} Itinerary;

// `itinerary` starts with the first three fields of its Nesting. `order` is from graph_order.
bool itinerary_make(Arena *arena, Itinerary *itinerary, NodeIds order, Error *error);
