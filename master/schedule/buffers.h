// Which values share a buffer, and when each is live, on one timeline through all regions.
#pragma once

#include "common/ir/ir.h"

typedef struct Buffer Buffer;

// Values that are kept in one place.
struct Buffer {
    Buffer *merged; // into another, or NULL
    Values values;
    Place place; // SPACE_NONE until it is fixed
    bool read_only;
    bool reduced;      // a reducing collective reads it
    bool gathered;     // other workers would take shards from it, were it in the window
    const Node *stage; // the one that it never leaves, or NULL
};

// Both ends are included. Inside a stage, positions are those of the stage's own nodes.
typedef struct {
    int first;
    int last;
} Life;

typedef struct {
    Arena *arena;
    Program *program;
    Buffer **buffers; // by value id
    Life *lives;      // by value id
    int64_t *borders; // by value id: its bytes that lie before its buffer's other values
    Nodes timeline;   // NULL at the boundaries of regions
    int last_check;
} Buffers;

// Ends each region with copies into the places that its results must have, starts each loop with
// copies into its own, and then works out the buffers.
Buffers *buffers_of(Arena *arena, Program *program);

// NULL for a value inside a fusion.
Buffer *buffer_of(const Buffers *buffers, const Value *value);
void buffers_merge(Buffers *buffers, const Value *a, const Value *b);

// The operand whose buffer is also the result's, as for a view or a scatter, or -1.
int operand_shared_by(const Node *node);

// Merges the two buffers of each copy that is not needed.
void coalesce_copies(Buffers *buffers);

// Lets kernels and stages write their results over operands that nothing later reads.
void overwrite_dying_operands(Buffers *buffers);

// Merges the two buffers of each halo exchange whose shard can stay where it is.
void nest_in_borders(Buffers *buffers);
