// TensorFlow 1 spells control flow with Switch, Merge, Enter and Exit. This finds the conditions
// and loops that they stand for, and the part of one in which each node runs.
#pragma once

#include "master/import/graph.h"

typedef struct Construct Construct;

// The top level, or one of the two parts of a construct.
typedef struct {
    Construct *owner; // NULL at the top level
    int id;
    int depth;
} Part;

enum {
    PART_FALSE = 0,
    PART_TRUE = 1,
    PART_HEAD = 0, // of a loop: what computes its predicate
    PART_BODY = 1, // lies within the head
};

struct Construct {
    bool is_loop;
    int id;
    const Part *parent;
    Part parts[2];
    Source predicate;
    NodeIds entries;  // the Switches of a condition, or the Enters of a loop
    NodeIds merges;   // of a loop: one for each carried value
    NodeIds switches; // of a loop
    bool body_needs_head;
};

typedef struct {
    const Graph *graph;
    SourceTest is_fed;
    const void *context;

    Part top;
    LIST(Construct *) constructs;
    // For each node: the part in which it runs, and the construct that it enters or merges.
    const Part **homes;
    Construct **joints;
} Nesting;

// Fills in the rest from the first three fields. `order` is from graph_order.
bool nesting_find(Arena *arena, Nesting *nesting, NodeIds order, Error *error);

// The part in which an output has a value.
const Part *nesting_part_of(const Nesting *nesting, Source source);

// Whether the input is one that must be ready before the node runs.
bool nesting_waits_for(const Nesting *nesting, const GraphNode *node, Source input);
