// The dimension rule: which axes of a node's operands and results correspond, as in an einsum.
// It divides work among workers, among threads and into cache-sized blocks.
//
// To compute one range of a label, a node needs that range of each operand axis that bears the
// label, and all of every other axis. It gives that range of each result that bears the label.
// A result that does not bear it comes out partial, and its combiner joins the parts.
#pragma once

#include "common/ir/primitive.h"

enum {
    MAX_LABELS = MAX_RANK,
    NO_LABEL = -1
};

typedef struct {
    int8_t at[MAX_RANK];
} AxisLabels;

struct DimRule {
    // Each label's extent. An axis may be a whole multiple of it, as in a reshape.
    Dims extents;
    unsigned indivisible; // a bit for each label that cannot be cut
    AxisLabels *operands;
    AxisLabels *results;
    Combiner *combiners; // for each result
};

// For a node that passes its shape rule. A primitive with no rule gets one with no labels.
DimRule *dim_rule_of(Arena *arena, const Node *node);

int axis_with_label(const AxisLabels *labels, int label); // or -1
bool label_is_divisible(const DimRule *rule, int label);

// Roughly how many instructions the whole node takes, were they scalar.
double node_work(const Node *node, const DimRule *rule);

// The layout of a tensor with these labels. If it lacks the label that is cut, it is `otherwise`.
Layout layout_under_cut(const DimRule *rule, Cut cut, const AxisLabels *labels, Dims shape,
                        Layout otherwise);

// The layouts that follow when a node's work is cut.
Layout operand_layout(const Node *node, const DimRule *rule, Cut cut, int operand);
Layout result_layout(const Node *node, const DimRule *rule, Cut cut, int result);

// How a stage makes a node's result: split into blocks of one granule, or partial.
Layout block_layout(Arena *arena, const Value *value);

// The shape of the buffer that holds a worker's share of a value, or one block of that.
Dims value_storage(Arena *arena, const Value *value, bool by_block, int workers);

// For descriptors. The first two give axis i the label i.
void label_in_sequence(AxisLabels *labels, int rank);
void label_result_axes(const Node *node, DimRule *rule);
int8_t add_label(DimRule *rule, int64_t extent);
