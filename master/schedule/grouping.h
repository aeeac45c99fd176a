// Merging a region's nodes into groups without making a cycle, and then making each group a node.
#pragma once

#include "common/ir/dim_rule.h"

typedef struct {
    Nodes members; // in the region's order
    void *state;   // the pass's own
    int visit;
} Group;

// By node id.
typedef struct {
    Group *group;
    int position;
    const DimRule *rule;
} Member;

// By value id.
typedef struct {
    Nodes nodes;
    bool is_result; // of its region
} Readers;

// Covers the nodes and values that the program has when it is made.
typedef struct {
    Arena *arena;
    Program *program;
    Member *members;
    Readers *readers;
    const Region *region; // the one entered last
    int visit;
} Grouping;

Grouping grouping_create(Arena *arena, Program *program);

// Makes each of the region's nodes a group.
void grouping_enter(Grouping *grouping, const Region *region);

// NULL for a parameter.
Group *group_making(const Grouping *grouping, const Value *value);

// Whether a node that is in neither group, or the region's end, reads the value. `b` may be NULL.
bool read_outside(const Grouping *grouping, const Value *value, const Group *a, const Group *b);

// False if one group reaches the other through a third, or if finding out would be slow. No node
// after `latest` may have been merged yet.
bool groups_can_merge(Grouping *grouping, Group *a, Group *b, const Node *latest);

// Whether the test holds for each operand that one of the two groups takes from the other.
typedef bool (*ReadingTest)(const Grouping *grouping, const Node *node, int operand);
bool groups_read_as(const Grouping *grouping, const Group *a, const Group *b, ReadingTest test);

// `into` keeps its state.
void groups_merge(Grouping *grouping, Group *into, const Group *from);

// A node whose region is the group. It takes over the results that are read outside.
Node *group_outline(const Grouping *grouping, const Group *group, const Primitive *primitive,
                    const Attributes *attributes);

// Replaces each group by the node that `outline` gives, or leaves it if that is NULL.
void grouping_leave(Grouping *grouping, Region *region,
                    Node *(*outline)(void *context, const Group *group), void *context);

// The state of a group of fusions that is to become one kernel.
typedef struct {
    Dims shape; // of the kernel's loops
    Dims axes;  // those that accumulate
    Split split;
    int nodes;
    int buffers;
    bool checks;
} FusedLoops;

// For a group of this node alone. NULL unless it is a fusion that has points and no lookup.
FusedLoops *fused_loops_of(const Grouping *grouping, const Node *node);

// Merges two such groups into `major`, whose loops are kept, if each reads the other as the test
// allows and no cycle results.
void groups_try_fusing(Grouping *grouping, Group *major, Group *minor, ReadingTest test,
                       const Node *latest);

// Replaces each such group of several fusions by one fusion.
void grouping_leave_fused(Grouping *grouping, Region *region);

// Makes `wanted` the region's nodes: each in turn, after whatever it needs that is not there yet.
// `wanted` holds every node of the region at least once.
void place_in_order(Program *program, Region *region, Nodes wanted);
