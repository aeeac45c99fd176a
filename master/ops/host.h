// Ops that run on the host, while the graph is imported: those on strings, tables and files.
//
// Their numeric results enter the program as inputs. So other strings of the same shapes import to
// the same program, which the session has compiled already.
#pragma once

#include "master/ops/host_value.h"
#include "master/ops/op.h"

// Strings that the program chooses, as when a model looks up the name of its best class. Ops that
// only move strings move their positions, with the lowerings that they have for numbers.
struct Picks {
    const Strings *pool; // the first is empty, so that padding with zeros pads with that
    Value *positions;    // int64
};

static inline bool holds_strings(Edge edge) {
    return edge.kind == EDGE_STRINGS || edge.kind == EDGE_PICKS;
}

// What a program reads for a value that stays the same from step to step.
Edge host_value_edge(Program *program, const char *name, HostValue value);

// The contents of a value that is needed now. What the host holds needs no probe.
const Tensor *host_tensor(Builder *b, Value *x, const char *role);
const Strings *edge_strings(Builder *b, Edge edge); // of an edge that holds strings

// Room for a result. NULL, and a failure, if there is none or if the op has failed already.
Strings *op_new_strings(Op *op, Dims shape);
Tensor *op_new_tensor(Op *op, DType dtype, Dims shape);

// These take NULL after a failure. A result with a row for each token of some split strings gets a
// run-time size and a round capacity, so that other text seldom needs another program.
Value *host_result(Op *op, const Tensor *tensor);
Value *host_result_of_fixed_shape(Op *op, const Tensor *tensor);

// Likewise for strings. It gives the op's next output, and returns NULL.
Value *op_output_strings(Op *op, const Strings *strings);

// A lasting copy of the text, for one element of a result.
Bytes op_keep_text(Op *op, const GString *text);

Bytes op_input_text(Op *op, int input); // a scalar
Bytes op_bytes(Op *op, const char *attribute);

// Gives edges that hold strings one pool, which it returns, and turns each into its positions.
const Strings *pool_strings(Op *op, Edges edges);
Edge picked_edge(Op *op, const Strings *pool, Value *positions);

// NumPy's broadcasting, and the element of an operand that a result's index reads.
Dims op_broadcast(Op *op, Dims a, Dims b);
int64_t broadcast_offset(Dims shape, const Dims *index);

// What an op that is written for numbers does with the strings among its inputs. NULL if it has
// none, or if its own lowering is to see them.
typedef Value *Lowering(Op *op);
Lowering *lowering_for_strings(const Op *op);
