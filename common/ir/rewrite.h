// Changing and copying programs.
#pragma once

#include "common/ir/builder.h"

// Visits one node, whose operands are already rewritten. It may add nodes with the builder, which
// go before the node and take its origin. Returns true to drop the node, having set `replacement`
// on each result that is still used.
typedef bool (*NodeRewriter)(Builder *builder, Node *node, void *context);

// Visits every node in order. The regions of a loop or a case are visited before their node; those
// of fusions and stages are left alone.
bool rewrite_region(Program *program, Region *region, NodeRewriter rewriter, void *context,
                    Error *error);

// Puts each value's replacement, if it has one, in its place.
void apply_replacements(Values *values);

// Sets the replacement of a node's only result, if there is one: `return replace_with(node, x)`.
bool replace_with(Node *node, Value *replacement);

// Appends a copy or a collective, which gives x in `layout`.
Value *append_move(Program *program, Region *region, const Primitive *primitive, Value *x,
                   Layout layout);

// A copy with the same operands and annotations, and results and regions of its own. It is in no
// region.
Node *node_copy(Program *program, const Node *source);

// Appends a copy of `source`'s nodes, with `arguments` for its parameters, and returns the copies
// of its results. `source` may belong to another program, whose tensors and names are then
// borrowed.
Values build_inlined(Builder *builder, const Region *source, Values arguments);

// Copies of copies can grow without bound. This fails once the program has had more nodes than any
// real one needs, and returns whether the builder can go on.
bool builder_has_room(Builder *builder);

// A program that computes `value` of `source`'s main region as its one fetch, from the same
// inputs and with no other output. It borrows from `source`, and is not pruned.
Program *program_extract(const Program *source, const Value *value, Error *error);

// For each value's id, how many operands and region results refer to it, at any depth.
int *count_uses(Arena *arena, const Program *program);

// Of a program that is not partitioned yet. It borrows the source's names and tensors.
Program *program_copy(const Program *source);

// The program becomes what a copy of it now is, and owns that copy.
void program_take_over(Program *program, Program *copy);
