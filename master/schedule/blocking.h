// What it costs to run a group of nodes block by block along one shared label.
#pragma once

#include "master/compile.h"
#include "master/schedule/grouping.h"

typedef struct {
    Node *node;
    int label;
    Sheets sheets;
} Strand;

// One label of each of a group's nodes, such that a range of one gives the same range of the next.
typedef struct {
    LIST(Strand) strands;
    int64_t units;  // divides every label's extent
    bool is_shared; // its values pass between threads whether or not it is divided among them
    // Nothing more will join. Until then a view at the group's edge is priced as if its other side
    // had joined too, since that can happen only by way of the view.
    bool is_final;
} Course;

typedef struct {
    double seconds;
    int64_t block_units;
    int64_t blocks;
    int64_t blocks_per_cell;
    double block_bytes; // the most that a node touches for one block
} Blocking;

// The best size of block. The course covers the groups `a` and `b`; `b` may be NULL.
Blocking best_blocking(const Grouping *grouping, const Course *course, const Group *a,
                       const Group *b, const Target *target);

// Gives `course` new strands, which take the labels of `outer` one index at a time, if they can.
// Both must be courses of one group.
bool add_sheets(const Grouping *grouping, Course *course, const Course *outer);
