// The dimension rule: which axes of a node's operands and results correspond, as in an einsum.
// It divides work among workers, among threads and into cache-sized blocks.
//
// To compute one range of a label, a node needs that range of each operand axis that bears the
// label, and all of every other axis. It gives that range of each result that bears the label.
// A result that does not bear it comes out partial, and its combiner joins the parts.
// An operand's axis that bears no label may still be needed only near a label's range, as in a
// stencil. A reach says so, and gives the operand's layout a halo.
#pragma once

#include "common/ir/primitive.h"

enum {
    MAX_LABELS = MAX_RANK,
    NO_LABEL = -1
};

typedef struct {
    int8_t at[MAX_RANK];
} AxisLabels;

// The label's index j needs each i of the axis with low <= i * divisor - j * stride <= high.
typedef struct {
    int operand;
    int axis;
    int label;
    int64_t stride;
    int64_t low;
    int64_t high;
    int64_t divisor;
} Reach;

struct DimRule {
    // Each label's extent. An axis may be a whole multiple of it, as in a reshape.
    Dims extents;
    unsigned indivisible; // a bit for each label that cannot be cut
    // A bit for each label of a table's rows, which data choose among. Cutting it divides the table
    // but not the work, as each part looks at every index. Only workers can do so, not blocks.
    unsigned addressed;
    AxisLabels *operands;
    AxisLabels *results;
    Combiner *combiners; // for each result
    LIST(Reach) reaches; // in the order of their operands
    Arena *arena;
};

// For a node that passes its shape rule. A primitive with no rule gets one with no labels.
DimRule *dim_rule_of(Arena *arena, const Node *node);

int axis_with_label(const AxisLabels *labels, int label); // or -1

// Even a label of extent 1 is, if cutting it leaves most of an operand where it lies.
bool label_is_divisible(const DimRule *rule, int label);

// Roughly how many instructions the whole node takes, were they scalar.
double node_work(const Node *node, const DimRule *rule);

// The layout of a tensor with these labels. Over a mesh axis whose label it lacks, it is partial
// if it has a combiner, and else replicated.
Layout layout_under_split(const DimRule *rule, Split split, const AxisLabels *labels, Dims shape,
                          Combiner combiner);

// The other way round. False, and `split` is left alone, if none gives the tensor that layout.
bool split_giving(const DimRule *rule, const AxisLabels *labels, Dims shape, Layout layout,
                  Split *split);

// The layouts that follow when a node's work is split.
Layout operand_layout(const Node *node, const DimRule *rule, Split split, int operand);
Layout result_layout(const Node *node, const DimRule *rule, Split split, int result);

// A node's cuts into blocks, innermost first: number 0 is its `block`, and the rest its sheets'.
int count_block_cuts(const Node *node);
Cut nth_block_cut(const Node *node, int n);

// The same cut of one of the node's results, by axis. There is none if the result is partial.
Cut block_cut(Arena *arena, const Value *value, int n);

// The shape of the buffer that holds a worker's share of a value, or one block of that.
Dims value_storage(Arena *arena, const Value *value, bool by_block, int workers);

// For descriptors. The first two give axis i the label i.
void label_in_sequence(AxisLabels *labels, int rank);
void label_result_axes(const Node *node, DimRule *rule);
int8_t add_label(DimRule *rule, int64_t extent);
void add_reach(DimRule *rule, Reach reach);
