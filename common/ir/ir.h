// The primitive IR: a program in single-assignment form, owned by one arena.
//
// Types and meanings are always global. Later stages only annotate them: the partitioner says
// which part each worker holds and computes, the stager which part a block computes, and the
// memory plan where each part is kept.
#pragma once

#include "common/ir/attributes.h"
#include "common/tensor/layout.h"
#include "common/tensor/strings.h"

typedef struct Primitive Primitive;
typedef struct Node Node;
typedef struct Value Value;
typedef struct Region Region;
typedef struct Program Program;
typedef struct SavedTensor SavedTensor; // common/formats/saved_tensor.h

typedef LIST(Value *) Values;
typedef LIST(Node *) Nodes;
typedef LIST(Region *) Regions;

// The user's node that a primitive came from, for messages and plans. Either text may be NULL.
typedef struct {
    const char *name;
    const char *op;
    Pin pin; // where the user wants it to run
} Origin;

typedef enum {
    SPACE_NONE,     // not planned yet, or never stored, as inside a fusion
    SPACE_PRIVATE,  // the worker's arena
    SPACE_WINDOW,   // the worker's share of its host's shared-memory window
    SPACE_BLOCK,    // a thread's scratch, which holds one block of the value at a time
    SPACE_CONSTANT, // the tensor of a constant node
    SPACE_INPUT,    // the buffer of a program input
    SPACE_OUTPUT,   // the buffer of a program output
    SPACE_COUNT,
} Space;

typedef struct {
    Space space;
    int64_t offset; // bytes; for an input or output, its position in the program's list
} Place;

// What a run-time size has been a size of.
typedef struct {
    int64_t capacity; // of the first such axis
    int64_t elements; // of the largest such tensor
} Room;

struct Value {
    Type type;
    Node *node; // NULL for a region's parameter
    int index;  // among the node's results or the region's parameters
    int id;     // below the program's value_count, for side tables
    Layout layout;
    Place place;

    // While a program is built: NULL, or for each axis NULL or an int64 scalar, its run-time size.
    // The type's extent is then a capacity, and the elements beyond the size mean nothing.
    Value **sizes;
    Room *room;          // likewise, if this is such a size
    const Tensor *known; // caches value_constant()
    bool varies;         // caches its failure
    Value *replacement;  // set by a rewrite; see rewrite.h
};

enum {
    MOST_SHEET_LABELS = 3
};

// Labels of which a stage takes one index at a time, such as attention's batch and heads. The work
// with one index of each is a sheet, and each sheet is cut into blocks.
typedef struct {
    int8_t count;
    int8_t labels[MOST_SHEET_LABELS];
} Sheets;

struct Node {
    const Primitive *primitive;
    const Attributes *attributes; // never NULL, never changed, and shared between nodes
    Values operands;
    Values results;
    Regions regions;
    Origin origin;
    int id;      // below the program's node_count, for side tables
    Split split; // among the workers, along labels of its dimension rule
    Cut block;   // into the blocks of the stage that holds this node
    Sheets sheets;
};

// A region is closed: its nodes use only its own parameters and earlier nodes' results.
struct Region {
    Values parameters;
    Nodes nodes;
    Values results;
};

typedef enum {
    PORT_FEED,     // input
    PORT_CONSTANT, // input that is the same in every step
    PORT_VARIABLE, // input or output; an output with an input's name and type updates it in place
    PORT_FETCH,    // output
    PORT_SIZE,     // output: the run-time size of one axis of the nearest fetch before it
    PORT_KIND_COUNT,
} PortKind;

// What a parameter or result of the main region stands for.
typedef struct {
    PortKind kind;
    const char *name;
    int axis;             // PORT_SIZE
    const Tensor *tensor; // on the master only: a constant, or a feed that the host has computed
    bool pinned;          // an input whose value already has the layout that it must keep

    // On the master only. A constant has one of the first two if it has no tensor.
    const SavedTensor *saved;
    Program *recipe;        // computes it as its one fetch, from constants alone
    const Strings *strings; // an output that is these or, if it is int64, those at its positions
    const Value *replaces;  // may be set for an output of a variable: that variable's input
} Port;

typedef LIST(Port) Ports;

struct Program {
    Arena *arena;
    Region *main;
    Ports inputs;  // one for each of main's parameters
    Ports outputs; // one for each of main's results
    int value_count;
    int node_count;
    const Attributes **recent_attributes; // by hash, once there are many nodes

    int workers;           // that the layouts are for; 1 until it is partitioned
    int64_t private_bytes; // the memory plan's totals, for each worker
    int64_t window_bytes;
    int64_t block_bytes; // for each thread
};

Program *program_create(void);
void program_free(Program *program);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Program, program_free)

Value *program_add_input(Program *program, Port port, Type type);
void program_add_output(Program *program, Port port, Value *value);

// NULL unless the value is one of main's parameters. Valid until an input is added.
const Port *program_port_of(const Program *program, const Value *value);

// The input that an output updates in place, or -1.
int program_updated_input(const Program *program, int output);

Region *region_create(Program *program);
Value *region_add_parameter(Program *program, Region *region, Type type);

// A node with no results yet that is in no region, for code that knows the result types. Others
// use the builder. The lists and the attributes are copied; NULL attributes are empty ones.
Node *node_create(Program *program, const Primitive *primitive, const Attributes *attributes,
                  Values operands, Origin origin);
Value *node_add_result(Program *program, Node *node, Type type);

// A list that borrows the given values: node_create(..., VALUES(x, y), ...).
#define VALUES(...)                                                                                \
    ((Values){.at = (Value *[]){__VA_ARGS__},                                                      \
              .count = sizeof((Value *[]){__VA_ARGS__}) / sizeof(Value *)})
#define NO_VALUES ((Values){.count = 0})

static inline Value *node_result(const Node *node) {
    return node->results.at[0];
}

static inline Type operand_type(const Node *node, int operand) {
    return node->operands.at[operand]->type;
}

// The node that makes `value` if it applies `primitive`, else NULL.
static inline Node *made_by(const Value *value, const Primitive *primitive) {
    return value->node && value->node->primitive == primitive ? value->node : NULL;
}

// Whether the node, or one at any depth of its regions, applies `primitive`.
bool node_contains(const Node *node, const Primitive *primitive);

// Whether running the node matters even if nothing uses its results.
bool node_has_effect(const Node *node);

// The node or input that gives a value, looking into groups and back through collectives.
Origin value_origin(const Program *program, const Value *value);

// Adds "node 'NAME' (OP)" to an error, if the origin is known.
void error_add_origin(Error *error, Origin origin);
