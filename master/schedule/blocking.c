#include "master/schedule/blocking.h"

#include "common/base/numbers.h"
#include "common/primitives/primitives.h"
#include "master/partition/cost.h"
#include "master/schedule/overlap.h"

#include <string.h>

static const double KERNEL_CALL_SECONDS = 1.5e-7;
static const double DISPATCH_SECONDS = 2e-6;
// What one core's cache holds is slow for another to take.
static const double SHARING_SECONDS_PER_BYTE = 8e-11;
static const double MOST_SHARED_BYTES = 512e3;
static const double FULL_SPEED_RUN_BYTES = 1024; // shorter runs of memory defeat prefetching
static const double REGISTER_TILE_ROWS = 4;
static const double PACKING_FACTOR = 3; // a product copies a large factor on each call

enum {
    LONGEST_SUM = 64 * 1024, // longer chains of float additions lose accuracy
    MOST_SPREAD = 8,         // points of a kernel for each element of an operand that it sweeps
    SMALL_PARTIAL_BYTES = 16 * 1024,
    CAPACITY_PER_SIZE = 8, // a guess, for the balance of a loop that ends at a run-time size
    CELLS_PER_THREAD = 4,  // with small partial results, for balance
};

// Totals over this worker's share of a course.
typedef struct {
    double units;
    double sheets;
    double work_seconds;        // arithmetic, and memory outside the group
    double short_block_seconds; // what blocks of one unit would add; it falls with their size
    double call_seconds;        // for each block
    double shared_bytes;        // that change, and that another thread may have had last
    double inner_bytes;         // written and read within the group
    double widest_bytes;        // the most that one node touches
    double fixed_bytes;         // read again by each block
    double repeated_bytes;      // the same, weighted
    double partial_bytes;
    double longest_sum; // along the course
    bool has_long_sum;  // across it
    bool has_sheets;
    bool is_limited;
} Load;

typedef struct {
    const Grouping *grouping;
    const Group *a;
    const Group *b;
    const Course *course;
    int workers;
    GHashTable *counted;
    Load load;
} Survey;

static bool is_made_inside(const Survey *s, const Value *value) {
    const Group *maker =
        group_making(s->grouping, s->course->is_final ? behind_views(value) : value);
    return maker && (maker == s->a || maker == s->b);
}

static bool is_read_outside(const Survey *s, const Value *value) {
    if (read_outside(s->grouping, value, s->a, s->b))
        return true;
    const Nodes *readers = &s->grouping->readers[value->id].nodes;
    for (int i = 0; s->course->is_final && i < readers->count; i++)
        if (readers->at[i]->primitive->class == CLASS_VIEW &&
            is_read_outside(s, node_result(readers->at[i])))
            return true;
    return false;
}

// As a loop does with a list: the rest of the value is as large as the node's work.
static bool touches_one_row(const Node *node, const Value *value) {
    Dims shape = value->type.shape;
    return node->primitive == &prim_fusion && shape.rank > 1 &&
           dims_equal(dims_slice(shape, 1, shape.rank), node->attributes->shape) &&
           (node_contains(node, &prim_gather) || node_contains(node, &prim_scatter));
}

// An operand without the label is still read only about once if it is a convolution's images, or a
// large one of a stencil, a slice or a gather.
static bool is_read_once(Strand strand, const Value *value, const AxisLabels *labels) {
    Dims shape = value->type.shape;
    if (!is_product(strand.node))
        return dims_product(shape) >= dims_product(strand.node->attributes->shape) / MOST_SPREAD;
    const Nodes *nodes = strand.node->regions.count > 0 ? &strand.node->regions.at[0]->nodes : NULL;
    for (int n = 0; nodes && n < nodes->count; n++)
        if (nodes->at[n]->primitive == &prim_window &&
            dims_find(nodes->at[n]->attributes->axes, strand.label) >= 0)
            return strand.label < shape.rank - 1 && labels->at[strand.label] == NO_LABEL &&
                   shape.at[strand.label] > 1;
    return false;
}

// What the step only reads may lie in every cache, and what it only writes stays where it is.
static bool may_change_hands(const Grouping *grouping, const Value *value) {
    const Port *port = program_port_of(grouping->program, value);
    if (port)
        return port->kind == PORT_VARIABLE;
    return grouping->region != grouping->program->main ||
           grouping->readers[value->id].nodes.count > 0;
}

// On this worker: all of the strand's, or those among which a value with these labels is divided.
static double count_sheets(const Survey *s, Strand strand, const AxisLabels *labels) {
    if (strand.sheets.count == 0)
        return 1;
    const DimRule *rule = s->grouping->members[strand.node->id].rule;
    Dims share = split_longest(strand.node->split, rule->extents, s->workers);
    double count = 1;
    for (int i = 0; i < strand.sheets.count; i++)
        if (!labels || axis_with_label(labels, strand.sheets.labels[i]) >= 0)
            count *= (double)share.at[strand.sheets.labels[i]];
    return count;
}

// A product's factor [strips, K, width], which the kernel reads where it lies.
static bool lies_in_strips(const Node *product, const Value *factor, const AxisLabels *labels) {
    return factor->type.shape.rank == 3 && labels->at[2] == labels->at[0] + 2 &&
           dims_find(product->attributes->axes, labels->at[1]) >= 0;
}

// Returns the bytes that the node touches along the course.
static double add_value(Survey *s, Strand strand, const Value *value, const AxisLabels *labels,
                        Layout layout, double arithmetic) {
    Load *load = &s->load;
    Dims shape = layout_storage(value->type.shape, layout, s->workers);
    double bytes = (double)type_bytes((Type){value->type.dtype, shape});
    if (touches_one_row(strand.node, value))
        bytes /= (double)MAX(shape.at[0], 1);
    bool costs_to_share = !s->course->is_shared && may_change_hands(s->grouping, value);
    double changing_bytes = costs_to_share ? bytes : 0;
    bool is_result = value->node == strand.node;
    int axis = axis_with_label(labels, strand.label);
    if (axis < 0 && !is_result && is_read_once(strand, value, labels)) {
        load->work_seconds += bytes * byte_seconds(2 * bytes);
        load->shared_bytes += changing_bytes;
        return 0;
    }
    double sheets = count_sheets(s, strand, labels);
    if (axis < 0) {
        load->work_seconds += sheets > 1 ? bytes * byte_seconds(2 * bytes) : 0;
        bytes /= sheets;
        load->fixed_bytes += bytes;
        load->shared_bytes += changing_bytes;
        // Only a loop finds its strips in the caches.
        bool is_at_hand = !is_product(strand.node) ||
                          (s->course->is_shared && lies_in_strips(strand.node, value, labels));
        load->repeated_bytes += bytes * (is_at_hand ? 1 : PACKING_FACTOR);
        load->partial_bytes += is_result ? bytes : 0;
        return 0;
    }
    double run = (double)dims_product(dims_slice(shape, axis, shape.rank)) / load->units;
    bool strided = dims_product(dims_slice(shape, 0, axis)) > 1;
    load->short_block_seconds += arithmetic * VECTOR_LANES / MAX(run, 1);
    bool outside = is_result ? is_read_outside(s, value) : !is_made_inside(s, value);
    double swept_bytes = bytes * load->sheets / sheets;
    if (outside && g_hash_table_add(s->counted, (void *)value)) {
        // Another node wrote it, or will read it, and so the caches hold at least that much more.
        double seconds = swept_bytes * byte_seconds(2 * bytes);
        load->work_seconds += seconds;
        load->shared_bytes += changing_bytes;
        if (strided)
            load->short_block_seconds +=
                seconds * FULL_SPEED_RUN_BYTES / (MAX(run, 1) * dtype_bytes(value->type.dtype));
    } else {
        load->inner_bytes += swept_bytes;
    }
    return swept_bytes;
}

static void add_sums(Load *load, Strand strand, const DimRule *rule, int workers) {
    const Node *node = strand.node;
    bool inexact = false;
    for (int i = 0; node->primitive == &prim_fusion && i < node->results.count; i++)
        inexact |= !combiner_is_exact(rule->combiners[i], node->results.at[i]->type.dtype);
    Dims axes = node->attributes->axes;
    Dims share = split_longest(node->split, rule->extents, workers);
    double length = (double)dims_product(dims_pick(share, inexact ? axes : NO_DIMS));
    if (dims_find(axes, strand.label) >= 0)
        load->longest_sum = MAX(load->longest_sum, length);
    else
        load->has_long_sum |= length > LONGEST_SUM * VECTOR_LANES;
}

// A fusion's rule does not know how little of a stencil's operand a worker has.
static Layout layout_read(const Node *node, const DimRule *rule, int operand, int workers) {
    const Value *x = node->operands.at[operand];
    Layout wanted = operand_layout(node, rule, node->split, operand);
    return layout_covers(x->layout, wanted, x->type.shape, workers) ? wanted : x->layout;
}

// A product's last three labels do, unless one counts the strips of a packed factor.
static bool cuts_register_tiles(const Node *node, const DimRule *rule, int label) {
    int after = rule->extents.rank - 1 - label;
    for (int i = 0; after == 2 && i < node->operands.count; i++)
        if (lies_in_strips(node, node->operands.at[i], &rule->operands[i]) &&
            rule->operands[i].at[0] == label)
            return false;
    return after <= 2;
}

static void add_strand(Survey *s, Strand strand) {
    const Node *node = strand.node;
    const DimRule *rule = s->grouping->members[node->id].rule;
    if (node->primitive->class == CLASS_VIEW)
        return;
    double share = busiest_share(rule, node->split, s->workers);
    double arithmetic = arithmetic_seconds(node, rule) * share;
    double each = arithmetic / (node->operands.count + node->results.count);
    double touched = 0;
    for (int i = 0; i < node->operands.count; i++)
        touched += add_value(s, strand, node->operands.at[i], &rule->operands[i],
                             layout_read(node, rule, i, s->workers), each);
    for (int i = 0; i < node->results.count; i++)
        touched += add_value(s, strand, node->results.at[i], &rule->results[i],
                             node->results.at[i]->layout, each);
    Load *load = &s->load;
    load->work_seconds += arithmetic;
    load->widest_bytes = MAX(load->widest_bytes, touched);
    load->call_seconds += KERNEL_CALL_SECONDS;
    load->is_limited |= node->attributes->limited && node->attributes->axis == strand.label;
    double rows = (double)rule->extents.at[strand.label] / (double)s->course->units;
    if (is_product(node) && cuts_register_tiles(node, rule, strand.label))
        load->short_block_seconds += arithmetic * REGISTER_TILE_ROWS / rows;
    add_sums(load, strand, rule, s->workers);
}

static Blocking price_blocks(const Load *load, int64_t block_units, const Target *target) {
    int threads = target->threads;
    int64_t units = (int64_t)load->units;
    block_units = MIN(block_units, units);
    int64_t blocks = divide_up(units, block_units) * (int64_t)load->sheets;
    bool joins_cells = load->partial_bytes > 0 && !load->has_sheets;
    int64_t cells = load->partial_bytes > 0 ? (int64_t)load->sheets : blocks;
    if (joins_cells)
        cells = threads *
                (threads > 1 && load->partial_bytes <= SMALL_PARTIAL_BYTES ? CELLS_PER_THREAD : 1);
    int64_t per_cell = divide_up(blocks, cells);
    cells = divide_up(blocks, per_cell);

    double fraction = (double)block_units / load->units / load->sheets;
    double working_set = load->widest_bytes * fraction;
    double seconds = load->work_seconds + load->short_block_seconds / (double)block_units +
                     load->inner_bytes * byte_seconds(working_set) +
                     (double)blocks * (load->call_seconds +
                                       load->repeated_bytes * byte_seconds(load->fixed_bytes));
    if (load->has_long_sum || load->longest_sum * fraction * load->sheets > LONGEST_SUM)
        seconds *= 2;
    int64_t spare = load->is_limited && threads > 1 ? CAPACITY_PER_SIZE : 1;
    seconds *= MIN(1, fraction * (double)(per_cell * spare * divide_up(cells, threads * spare)));
    if (cells > 1 && threads > 1)
        seconds += DISPATCH_SECONDS +
                   SHARING_SECONDS_PER_BYTE * MIN(load->shared_bytes, MOST_SHARED_BYTES) +
                   2 * (double)cells * joins_cells * load->partial_bytes *
                       byte_seconds((double)cells * load->partial_bytes);
    if (target->distort)
        seconds = target->distort(seconds);
    return (Blocking){seconds, block_units, blocks, per_cell, working_set + load->fixed_bytes};
}

static void keep_better(Blocking *best, Blocking other) {
    if (other.seconds < best->seconds)
        *best = other;
}

Blocking best_blocking(const Grouping *grouping, const Course *course, const Group *a,
                       const Group *b, const Target *target) {
    g_autoptr(GHashTable) counted = g_hash_table_new(NULL, NULL);
    Survey s = {grouping, a, b, course, target->workers, counted};
    Strand first = course->strands.at[0];
    Dims extents = grouping->members[first.node->id].rule->extents;
    s.load.units = (double)MAX(
        1, divide_up(split_longest(first.node->split, extents, target->workers).at[first.label],
                     extents.at[first.label] / course->units));
    s.load.has_sheets = first.sheets.count > 0;
    s.load.sheets = count_sheets(&s, first, NULL);
    for (int i = 0; i < course->strands.count; i++)
        add_strand(&s, course->strands.at[i]);

    int64_t units = (int64_t)s.load.units;
    Blocking best = price_blocks(&s.load, units, target);
    for (int64_t rounds = 1; rounds <= 4; rounds++) {
        int64_t even = divide_up(units, rounds * target->threads);
        keep_better(&best, price_blocks(&s.load, even >= 64 ? round_up(even, 16) : even, target));
    }
    // Larger sizes are multiples of 48, which suits both vectors and register tiles.
    for (int64_t size = 1; size < units; size = size < 48
                                                    ? size + MAX(1, power_of_two_within(size) / 2)
                                                    : round_up(size + size / 3, 48))
        keep_better(&best, price_blocks(&s.load, size, target));
    return best;
}

// Every result must lie across the sheets, one index for each.
static bool suits_sheets(const Grouping *grouping, Strand strand, int label, int64_t units) {
    const DimRule *rule = grouping->members[strand.node->id].rule;
    if (label == strand.label || rule->extents.at[label] != units ||
        memchr(strand.sheets.labels, label, (size_t)strand.sheets.count))
        return false;
    for (int i = 0; i < strand.node->results.count; i++) {
        int axis = axis_with_label(&rule->results[i], label);
        if (axis < 0 || strand.node->results.at[i]->type.shape.at[axis] != units)
            return false;
    }
    return true;
}

bool add_sheets(const Grouping *grouping, Course *course, const Course *outer) {
    Strand first = course->strands.at[0];
    if (first.sheets.count == MOST_SHEET_LABELS || outer->strands.at[0].label > first.label)
        return false;
    for (int s = 0; s < course->strands.count; s++)
        if (!suits_sheets(grouping, course->strands.at[s], outer->strands.at[s].label,
                          outer->units))
            return false;
    course->strands.at = arena_copy(grouping->arena, course->strands.at,
                                    (size_t)course->strands.count * sizeof(Strand));
    for (int s = 0; s < course->strands.count; s++) {
        Sheets *sheets = &course->strands.at[s].sheets;
        sheets->labels[sheets->count++] = (int8_t)outer->strands.at[s].label;
    }
    return true;
}
