// A graph or a function's body, with its names resolved and its structure checked.
#pragma once

#include "master/ops/op.h"

typedef Tensorflow__GraphDef GraphDef;
typedef Tensorflow__FunctionDef FunctionDef;
typedef Tensorflow__NodeDef NodeDef;
typedef struct Function Function;

enum {
    CONTROL_INPUT = -1
};

// One output of a node, or just the node.
typedef struct {
    int node;
    int index;            // or CONTROL_INPUT
    const char *argument; // if not NULL, `index` counts from this output argument's start
} Source;

typedef LIST(Source) Sources;
typedef LIST(int) NodeIds;

// The ops that the importer itself must tell apart.
typedef enum {
    ROLE_PLAIN,
    ROLE_ARGUMENT, // of a function; it has no NodeDef
    ROLE_PLACEHOLDER,
    ROLE_DEFAULTED_PLACEHOLDER,
    ROLE_IDENTITY,
    ROLE_VARIABLE,
    ROLE_SWITCH,
    ROLE_MERGE,
    ROLE_ENTER,
    ROLE_EXIT,
    ROLE_NEXT_ITERATION,
    ROLE_LOOP_CONDITION,
    ROLE_TRIGGER,
} Role;

typedef struct {
    const char *name;
    const NodeDef *def;
    const OpSpec *spec;     // NULL if Shoal lacks the op
    const Function *callee; // if the op is a function's name
    Role role;
    Sources inputs; // data first, then control
    int data_inputs;
} GraphNode;

typedef struct {
    LIST(GraphNode) nodes;
    GHashTable *ids; // from a name to its node's id plus one
} Graph;

struct Function {
    const FunctionDef *def;
    OpSpec call;     // the op that calls it by name
    Graph body;      // whose first nodes are the arguments
    Sources results; // followed by the nodes that every call runs
    int result_count;
    const Error *fault; // what is wrong with it, which matters only if it is called
};

// From a name to its Function.
typedef GHashTable Library;

// Both belong to the arena, and borrow from the GraphDef.
Library *library_index(Arena *arena, const GraphDef *def);
bool graph_index(Arena *arena, const GraphDef *def, Library *library, Graph *graph, Error *error);

// What a user means by "node" or "node:1". Suggests the nearest name if there is no such node.
bool graph_find(const Graph *graph, const char *name, Source *source, Error *error);

// Whether an input is fed, so that what makes it is not needed.
typedef bool (*SourceTest)(const void *context, Source source);

// The nodes that the roots need, each after its inputs, except that a loop's NextIteration may
// follow its Merge. Fails on any other cycle. `is_fed` may be NULL.
bool graph_order(Arena *arena, const Graph *graph, Sources roots, SourceTest is_fed,
                 const void *context, NodeIds *order, Error *error);

static inline AttrMap node_attributes(const GraphNode *node, const AttrMap *caller) {
    return (AttrMap){node->def->attr, node->def->n_attr, caller};
}

// NULL if the node has no attribute of this name and kind.
const AttrValue *node_attribute(const GraphNode *node, const char *name,
                                Tensorflow__AttrValue__ValueCase kind);
