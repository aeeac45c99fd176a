// In a loop with a known number of trips, every counter follows from one, and a list's rows are
// known. So its checks and its clearing go, and it need not hold what is stored elsewhere.
#include "master/optimise/constants.h"
#include "master/optimise/loops/counted.h"
#include "master/optimise/rules/rules.h"

#include <stdlib.h>

enum {
    LONGEST_TABULATED = 1 << 16
};

static bool is_counter(const CountedLoop *loop, const Carried *carried, Progression *last) {
    Progression own;
    return counted_progression(loop, carried->parameter, &own) &&
           counted_progression(loop, carried->next, last);
}

static bool drop_proved_checks(const CountedLoop *loop) {
    bool any = false;
    for (int n = 0; n < loop->body->nodes.count; n++) {
        Node *node = loop->body->nodes.at[n];
        if (node->primitive == &prim_check && counted_always_holds(loop, node->operands.at[0]))
            any |= replace_with(node, node->operands.at[1]);
    }
    return any;
}

static bool merge_counters(Rewriter *r, Node *node) {
    CountedLoop *loop = counted_open(r->b, r->scratch, node);
    if (!loop)
        return false;
    int counters = 0;
    bool is_read = false;
    Progression next;
    for (int i = 0; i < node->results.count; i++) {
        bool counts = is_counter(loop, &loop->carried.at[i], &next);
        counters += counts;
        is_read |= counts && uses_of(r, node->results.at[i]) > 0;
    }
    if (!drop_proved_checks(loop) && counters < 2 && !is_read)
        return false;
    for (int i = 0; i < node->results.count; i++)
        loop->carried.at[i].dropped = is_counter(loop, &loop->carried.at[i], &next);
    for (int i = 0; i < node->results.count; i++) {
        Carried old = loop->carried.at[i];
        if (!is_counter(loop, &old, &next))
            continue;
        Value *index = counted_index(loop, (Progression){next.first - next.step, next.step});
        old.parameter->replacement = build_convert(&loop->start, index, dtype_of(old.next));
        old.result->replacement =
            build_integer(r->b, dtype_of(old.next), next.first + next.step * (loop->trips - 1));
    }
    Value *made = counted_index(loop, (Progression){1, 1});
    loop->body->results.at[0] = build_below(&loop->start, made, (double)loop->trips);
    return counted_close(loop);
}

static int64_t lowest_row(const CountedLoop *loop, Progression rows) {
    return rows.first + MIN(0, rows.step * (loop->trips - 1));
}

static Value *tabulate(const CountedLoop *loop, DType dtype, Progression p, bool descending) {
    Builder *b = loop->outer;
    Tensor *table = tensor_create(b->program->arena, (Type){dtype, DIMS(loop->trips)}, b->error);
    for (int64_t trip = 0; table && trip < loop->trips; trip++)
        tensor_set(table, descending ? loop->trips - 1 - trip : trip,
                   (Scalar){.integer = p.first + p.step * trip});
    return table ? build_constant(b, table) : NULL;
}

// The stack of x's values, if the loop need not make it. Or NULL.
static Value *known_stack(const CountedLoop *loop, Value *x, bool descending) {
    Value *fixed = counted_argument(loop, x);
    if (fixed)
        return build_broadcast_to(loop->outer, fixed, dims_join(DIMS(loop->trips), shape_of(x)));
    Progression own;
    if (counted_progression(loop, x, &own) && loop->trips <= LONGEST_TABULATED)
        return tabulate(loop, dtype_of(x), own, descending);
    const Node *gather = made_by(x, &prim_gather);
    Value *table = gather ? counted_argument(loop, gather->operands.at[0]) : NULL;
    Progression rows;
    return table && counted_rows(loop, gather, &rows)
               ? build_stack_of_rows(loop, table, rows, descending)
               : NULL;
}

// A list of which each trip sets the next row, and which the loop does not read.
typedef struct {
    Carried list;
    Progression rows;
    Value *known;
    int stack;      // unless it is known
    Value *opening; // if the stack has the next trip's rows: the first trip's
} Filled;

// A carried value is better saved where it is made than at the start of the next trip.
static Value *as_made(const CountedLoop *loop, Value *x, Value **opening) {
    const Carried *state = x->node ? NULL : &loop->carried.at[x->index];
    if (!state || !state->next->node || state->next->node->primitive == &prim_scatter)
        return x;
    *opening = state->initial;
    return state->next;
}

static bool replace_filled(CountedLoop *loop, int at, Filled *f) {
    *f = (Filled){loop->carried.at[at]};
    const Node *writer = counted_writer(loop, &f->list, &f->rows);
    if (!writer || writer->attributes->combiner != COMBINE_NONE || llabs(f->rows.step) != 1 ||
        counted_uses(loop, f->list.parameter) != 1)
        return false;
    Value *row = writer->operands.at[0];
    f->known = known_stack(loop, row, f->rows.step < 0);
    if (!f->known && made_by(f->list.initial, &prim_unset))
        return false;
    loop->carried.at[at].dropped = true;
    loop->end.origin = writer->origin;
    if (!f->known)
        f->stack = counted_stack(loop, as_made(loop, row, &f->opening), f->rows.step < 0);
    return true;
}

static Value *build_filled(const CountedLoop *loop, const Filled *f) {
    Builder *b = loop->outer;
    Value *initial = f->list.initial;
    Value *rows = f->known ? f->known : loop->carried.at[f->stack].result;
    if (f->opening) {
        bool descending = f->rows.step < 0;
        Value *first = build_insert_axis(b, f->opening, 0);
        rows = build_slice_axis(b, rows, 0, descending, loop->trips - 1 + descending);
        rows = build_concatenate(b, descending ? VALUES(rows, first) : VALUES(first, rows), 0);
    }
    int64_t start = lowest_row(loop, f->rows);
    Value *after = build_slice_axis(b, initial, 0, start + loop->trips, extent_of(initial, 0));
    return build_concatenate(b, VALUES(build_slice_axis(b, initial, 0, 0, start), rows, after), 0);
}

static bool fill_lists_anew(Rewriter *r, Node *node) {
    CountedLoop *loop = counted_open(r->b, r->scratch, node);
    LIST(Filled) lists = {0};
    Filled filled;
    // Stacks go first, so that no list shares one that is then dropped.
    for (int pass = 0; loop && pass < 2; pass++)
        for (int i = 0; i < node->results.count; i++)
            if ((loop->carried.at[i].stacked != NULL) == (pass == 0) &&
                replace_filled(loop, i, &filled))
                LIST_PUSH(r->scratch, &lists, filled);
    if (lists.count == 0)
        return false;
    counted_close(loop);
    for (int i = 0; i < lists.count; i++)
        lists.at[i].list.result->replacement = build_filled(loop, &lists.at[i]);
    return true;
}

static bool reads_rows(const CountedLoop *loop, const Node *node, const Value *table,
                       Progression rows) {
    Progression read;
    return node->primitive == &prim_gather && node->operands.at[0] == table &&
           counted_rows(loop, node, &read) && read.first == rows.first && read.step == rows.step;
}

// A row that is read only in the trip that changes it is still the initial one. The gradient of
// setting an element is so.
static bool read_initial_list(Rewriter *r, Node *node) {
    CountedLoop *loop = counted_open(r->b, r->scratch, node);
    for (int i = 0; loop && i < node->results.count; i++) {
        Carried list = loop->carried.at[i];
        Progression rows;
        if (uses_of(r, list.result) > 0 || !counted_writer(loop, &list, &rows))
            continue;
        Nodes readers = {0};
        for (int n = 0; n < loop->body->nodes.count; n++)
            if (reads_rows(loop, loop->body->nodes.at[n], list.parameter, rows))
                LIST_PUSH(r->scratch, &readers, loop->body->nodes.at[n]);
        if (readers.count == 0 || readers.count != counted_uses(loop, list.parameter) - 1)
            continue;
        Value *initial = counted_add_fixed(loop, list.initial);
        for (int n = 0; n < readers.count; n++)
            readers.at[n]->operands.at[0] = initial;
        return counted_close(loop);
    }
    return false;
}

// The part of a concatenation that has all of the rows, which are then counted within it. Or NULL.
static Value *part_with_rows(const CountedLoop *loop, const Value *table, Progression *rows) {
    const Node *joined = made_by(table, &prim_concatenate);
    int64_t span = llabs(rows->step) * (loop->trips - 1);
    for (int i = 0; joined && joined->attributes->axis == 0 && i < joined->operands.count; i++) {
        Value *part = joined->operands.at[i];
        if (lowest_row(loop, *rows) >= 0 && lowest_row(loop, *rows) + span < extent_of(part, 0))
            return part;
        rows->first -= extent_of(part, 0);
    }
    return NULL;
}

// A gradient's loop finds the forward loop's indices in a list.
static Value *read_progression(CountedLoop *loop, const Tensor *table, Progression rows) {
    if (table->type.shape.rank != 1 || !dtype_is(table->type.dtype, KIND_SIGNED))
        return NULL;
    Progression read = {0};
    for (int64_t trip = 0; trip < loop->trips; trip++) {
        int64_t element = tensor_get_integer(table, rows.first + rows.step * trip);
        if (element < INT32_MIN || element > INT32_MAX)
            return NULL;
        read.first = trip == 0 ? element : read.first;
        read.step = trip == 1 ? element - read.first : read.step;
        if (element != read.first + read.step * trip)
            return NULL;
    }
    return build_convert(&loop->start, counted_index(loop, read), table->type.dtype);
}

static Value *read_from_source(CountedLoop *loop, const Node *node) {
    Progression rows;
    if (node->primitive != &prim_gather || !counted_rows(loop, node, &rows))
        return NULL;
    Value *table = counted_argument(loop, node->operands.at[0]);
    const Tensor *constant = stored_tensor(table ? table : node->operands.at[0]);
    if (constant || !table)
        return constant ? read_progression(loop, constant, rows) : NULL;
    const Node *spread = made_by(table, &prim_broadcast);
    if (spread && dims_find(spread->attributes->axes, 0) < 0) {
        Dims axes = spread->attributes->axes;
        for (int i = 0; i < axes.rank; i++)
            axes.at[i]--;
        return counted_add_fixed(
            loop, build_broadcast(loop->outer, spread->operands.at[0], result_shape(node), axes));
    }
    Value *part = part_with_rows(loop, table, &rows);
    loop->start.origin = node->origin;
    return part ? build(&loop->start, &prim_gather, node->attributes,
                        VALUES(counted_add_fixed(loop, part), counted_index(loop, rows)))
                : NULL;
}

static bool read_rows_at_their_source(Rewriter *r, Node *node) {
    CountedLoop *loop = counted_open(r->b, r->scratch, node);
    bool any = false;
    for (int n = 0; loop && n < loop->body->nodes.count; n++)
        any |=
            replace_with(loop->body->nodes.at[n], read_from_source(loop, loop->body->nodes.at[n]));
    return any && counted_close(loop);
}

const Rule counted_loop_rules[] = {
    {&prim_while, merge_counters},
    {&prim_while, read_rows_at_their_source},
    {&prim_while, read_initial_list},
    {&prim_while, fill_lists_anew},
    {0},
};
