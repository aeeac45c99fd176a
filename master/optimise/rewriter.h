// Applies tables of small rules to a program until none applies.
#pragma once

#include "common/ir/compose.h"
#include "common/ir/rewrite.h"

typedef struct {
    Builder *b;
    Arena *scratch;
    GArray *uses;             // of int, by value id
    GHashTable *part_offsets; // a cache: for a concatenate node, where each part begins
    int64_t foldable_bytes;   // what new constants may still take
} Rewriter;

// `apply` is a NodeRewriter in all but its arguments. What it builds is offered to the rules in
// turn, or is thrown away if it returns false.
typedef struct {
    const Primitive *primitive; // that it applies to; NULL for any
    bool (*apply)(Rewriter *r, Node *node);
} Rule;

typedef struct {
    const Rule *const *tables; // ends with NULL, and each table with a rule of zeros
    bool complex;              // the rules see only the nodes with complex values, or only the rest
} RuleSet;

// The first rule that applies to a node wins. Dead code is removed before and after.
bool apply_rules(Program *program, RuleSet rules, Error *error);

// How many operands and region results refer to a value. Only a rule's profit may rest on it.
int uses_of(Rewriter *r, const Value *value);

static inline int64_t element_count(const Value *value) {
    return dims_product(value->type.shape);
}

static inline Dims result_shape(const Node *node) {
    return node_result(node)->type.shape;
}

// Whether the node computes one tensor from its operands, and does nothing else.
static inline bool is_plain(const Node *node) {
    PrimitiveClass class = node->primitive->class;
    return class != CLASS_CONTROL && class != CLASS_COLLECTIVE && class != CLASS_GROUP;
}
