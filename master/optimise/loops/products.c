// A product in a loop has few rows, and reads its weights or its running total again in each trip.
// Where no later trip needs it, one product before or after the loop serves all the trips.
#include "master/optimise/loops/products.h"
#include "common/ir/matrices.h"
#include "common/ir/rewrite.h"
#include "master/optimise/constants.h"
#include "master/optimise/loops/counted.h"

enum {
    FREE_BYTES = 128 << 20, // of new stacks; a loop that has more stacks may double them
    SHARE_OF_MEMORY = 8,
    MOST_ROWS = 512, // a product with so many runs at full speed where it is
    MOST_DEPTH = 8,  // of the expressions that are searched
};

// A value of the body, for all trips: [trips, ...].
typedef struct {
    Value *known; // before the loop
    int carried;  // or else the position of the stack that the loop fills
} Stack;

// Work that follows the loop, and whose result joins a carried value's.
typedef struct {
    const Node *node; // a dot, a sum over rows, or the scatter of a row that is stacked anyway
    Value *result;    // the old loop's
    bool is_total;    // or else it has a row for each trip
    Progression rows;
    Value *base; // what those rows are added to, or NULL
} Deferred;

typedef struct {
    CountedLoop *loop;
    bool descending;    // the order of all stacks
    double room;        // bytes
    GHashTable *stacks; // by value
    LIST(Deferred) deferred;
} Mover;

static bool is_known_before(const CountedLoop *loop, Value *x, int depth) {
    const Node *node = x->node;
    Progression rows;
    if (!node || stored_tensor(broadcast_source(x)))
        return node || counted_argument(loop, x);
    if (node->primitive == &prim_gather)
        return counted_rows(loop, node, &rows) && counted_argument(loop, node->operands.at[0]);
    bool known = depth < MOST_DEPTH && node->primitive->class == CLASS_ELEMENTWISE &&
                 node->primitive != &prim_check;
    for (int i = 0; known && i < node->operands.count; i++)
        known = is_known_before(loop, node->operands.at[i], depth + 1);
    return known;
}

static const Stack *stack_of(Mover *m, Value *x);

static Value *build_known_stack(Mover *m, Value *x) {
    Builder *b = m->loop->outer;
    Dims shape = dims_join(DIMS(m->loop->trips), shape_of(x));
    const Node *node = x->node;
    const Tensor *constant = stored_tensor(broadcast_source(x));
    if (!node || constant) {
        Value *same = node ? build_constant(b, constant) : counted_argument(m->loop, x);
        if (node && node->primitive == &prim_broadcast)
            same = build(b, &prim_broadcast, node->attributes, VALUES(same));
        return build_broadcast_to(b, same, shape);
    }
    Progression rows;
    if (counted_rows(m->loop, node, &rows))
        return build_stack_of_rows(m->loop, counted_argument(m->loop, node->operands.at[0]), rows,
                                   m->descending);
    Values operands = NO_VALUES;
    for (int i = 0; i < node->operands.count; i++)
        LIST_PUSH(m->loop->scratch, &operands, stack_of(m, node->operands.at[i])->known);
    return build(b, node->primitive, node->attributes, operands);
}

static const Stack *stack_of(Mover *m, Value *x) {
    Stack *stack = g_hash_table_lookup(m->stacks, x);
    if (stack)
        return stack;
    stack = ARENA_NEW(m->loop->scratch, Stack);
    if (is_known_before(m->loop, x, 0))
        stack->known = build_known_stack(m, x);
    else
        stack->carried = counted_stack(m->loop, x, m->descending);
    g_hash_table_insert(m->stacks, x, stack);
    return stack;
}

static double stack_bytes(const Mover *m, const Value *x) {
    return (double)m->loop->trips * (double)type_bytes(x->type);
}

static double new_bytes(const Mover *m, Value *x) {
    bool is_there = g_hash_table_contains(m->stacks, x) ||
                    (made_by(x, &prim_gather) && is_known_before(m->loop, x, 0));
    return is_there ? 0 : stack_bytes(m, x);
}

static bool take_room(Mover *m, double bytes) {
    if (bytes > m->room)
        return false;
    m->room -= bytes;
    return true;
}

// x, whose axis i becomes axes[i] of the shape.
static Value *spread(Builder *b, Value *x, Dims shape, Dims axes) {
    Dims order = NO_DIMS, ascending = NO_DIMS;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (dims_find(axes, axis) >= 0) {
            dims_append(&order, dims_find(axes, axis));
            dims_append(&ascending, axis);
        }
    }
    return build_broadcast(b, build_transpose(b, x, order), shape, ascending);
}

// [trips, M, K] by [K, N]. The trips stay an axis of their own, so that M can stay split.
static Value *build_product_by_trip(Builder *b, Value *x, Value *weights, bool transposed) {
    if (transposed)
        weights = build_unary(b, &prim_copy, build_matrix_transpose(b, weights));
    Dims shape = dims_join(shape_of(x), DIMS(extent_of(weights, 1)));
    return build(b, &prim_sum_products, &(Attributes){.axes = DIMS(2)},
                 VALUES(spread(b, x, shape, DIMS(0, 1, 2)), spread(b, weights, shape, DIMS(2, 3))));
}

// The sum over trips of the transpose of [M, K] by [M, N].
static Value *build_total_product(Builder *b, Value *x, Value *y) {
    Dims shape = dims_join(DIMS(extent_of(x, 2)), shape_of(y));
    return build(b, &prim_sum_products, &(Attributes){.axes = DIMS(1, 2)},
                 VALUES(spread(b, x, shape, DIMS(1, 2, 0)), spread(b, y, shape, DIMS(1, 2, 3))));
}

static bool is_narrow_product(const Node *node) {
    return node && node->primitive == &prim_dot && rank_of(node_result(node)) == 2 &&
           is_kind(node_result(node), KIND_FLOAT) && !node->origin.pin.is_set &&
           extent_of(node->operands.at[0], 0) < MOST_ROWS;
}

// The argument that the node multiplies rows by, or NULL.
static Value *fixed_weights(const CountedLoop *loop, const Node *node) {
    return is_narrow_product(node) && !node->attributes->transpose_a
               ? counted_argument(loop, node->operands.at[1])
               : NULL;
}

static bool move_before(Mover *m, Node *node) {
    CountedLoop *loop = m->loop;
    Value *weights = fixed_weights(loop, node);
    if (!weights || !is_known_before(loop, node->operands.at[0], 0) ||
        !take_room(m, new_bytes(m, node->operands.at[0]) + stack_bytes(m, node_result(node))))
        return false;
    loop->outer->origin = loop->start.origin = node->origin;
    Value *all = build_product_by_trip(loop->outer, stack_of(m, node->operands.at[0])->known,
                                       weights, node->attributes->transpose_b);
    Value *row = counted_index(loop, stack_rows(loop, m->descending));
    return replace_with(
        node, build(&loop->start, &prim_gather, NULL, VALUES(counted_add_fixed(loop, all), row)));
}

static bool can_total_later(Mover *m, const Node *node) {
    if (node && node->primitive == &prim_reduce)
        return node->attributes->combiner == COMBINE_SUM &&
               dims_equal(node->attributes->axes, DIMS(0)) &&
               g_hash_table_contains(m->stacks, node->operands.at[0]);
    return is_narrow_product(node) && node->attributes->transpose_a &&
           !node->attributes->transpose_b &&
           take_room(m, new_bytes(m, node->operands.at[0]) + new_bytes(m, node->operands.at[1]));
}

static bool is_summand(const CountedLoop *loop, const Value *sum, const Value *x, int depth) {
    const Node *add = depth < MOST_DEPTH ? made_by(sum, &prim_add) : NULL;
    return counted_uses(loop, sum) == 1 &&
           (sum == x || (add && (is_summand(loop, add->operands.at[0], x, depth + 1) ||
                                 is_summand(loop, add->operands.at[1], x, depth + 1))));
}

// Takes terms of one kind out of a running total. Returns whether all of `sum` has gone.
static bool defer_terms(Mover *m, Value *sum, Value *result, const Primitive *kind, int depth) {
    Node *node = sum->node;
    if (counted_uses(m->loop, sum) != 1 || !node || depth > MOST_DEPTH)
        return false;
    if (node->primitive == &prim_add && !sum->replacement) {
        bool left = defer_terms(m, node->operands.at[0], result, kind, depth + 1);
        bool right = defer_terms(m, node->operands.at[1], result, kind, depth + 1);
        if (left != right)
            sum->replacement = node->operands.at[left];
        return left && right;
    }
    if (node->primitive != kind || !can_total_later(m, node))
        return false;
    for (int i = 0; i < node->operands.count; i++)
        stack_of(m, node->operands.at[i]);
    LIST_PUSH(m->loop->scratch, &m->deferred, ((Deferred){node, result, true}));
    return true;
}

static void defer_total(Mover *m, Carried carried, const Primitive *kind) {
    if (carried.next->node && is_summand(m->loop, carried.next, carried.parameter, 0))
        defer_terms(m, carried.next, carried.result, kind, 0);
}

static bool is_zeros(Value *x) {
    Scalar element;
    return is_kind(x, KIND_FLOAT) && splat_element(x, &element) && element.real == 0;
}

// A list that only collects products, or that adds its rows to zeros.
static void defer_rows(Mover *m, int at) {
    CountedLoop *loop = m->loop;
    Carried list = loop->carried.at[at];
    Progression rows;
    const Node *writer = counted_writer(loop, &list, &rows);
    if (!writer || counted_uses(loop, list.parameter) != 1 ||
        extent_of(list.initial, 0) != loop->trips)
        return;
    Combiner combiner = writer->attributes->combiner;
    Value *row = writer->operands.at[0];
    if ((combiner != COMBINE_NONE && combiner != COMBINE_SUM) || row->replacement)
        return;
    bool adds = combiner == COMBINE_SUM && !is_zeros(list.initial);
    bool multiplies = counted_uses(loop, row) == 1 && fixed_weights(loop, row->node) &&
                      take_room(m, new_bytes(m, row->node->operands.at[0]));
    if (!multiplies && (adds || combiner == COMBINE_NONE))
        return;
    const Node *work = multiplies ? row->node : writer;
    loop->carried.at[at].dropped = true;
    stack_of(m, work->operands.at[0]);
    LIST_PUSH(loop->scratch, &m->deferred,
              ((Deferred){work, list.result, false, rows, adds ? list.initial : NULL}));
}

static Value *stacked(const Mover *m, const Value *x) {
    const Stack *stack = g_hash_table_lookup(m->stacks, x);
    return stack->known ? stack->known : m->loop->carried.at[stack->carried].result;
}

// The factors are noted first, since closing the loop replaces operands.
static void close_with_deferred(Mover *m) {
    CountedLoop *loop = m->loop;
    Builder *b = loop->outer;
    Value **factors = ARENA_ARRAY(loop->scratch, Value *, 2 * m->deferred.count);
    for (int i = 0; i < m->deferred.count; i++) {
        const Node *node = m->deferred.at[i].node;
        factors[2 * i] = node->operands.at[0];
        factors[2 * i + 1] = m->deferred.at[i].is_total
                                 ? node->operands.at[node->operands.count - 1]
                                 : fixed_weights(loop, node);
    }
    counted_close(loop);
    for (int i = 0; i < m->deferred.count && !b->failed; i++) {
        Deferred d = m->deferred.at[i];
        Value *x = stacked(m, factors[2 * i]), *y = factors[2 * i + 1];
        b->origin = d.node->origin;
        if (d.is_total) {
            x = d.node->primitive == &prim_dot ? build_total_product(b, x, stacked(m, y))
                                               : build_sum(b, x, DIMS(0, 1));
            d.base = d.result->replacement;
        } else {
            x = y ? build_product_by_trip(b, x, y, d.node->attributes->transpose_b) : x;
            x = (d.rows.step < 0) == m->descending ? x : build_reverse(b, x, DIMS(0));
        }
        d.result->replacement = d.base ? build_add(b, d.base, x) : x;
    }
}

// New stacks run the way of the first that the loop reads.
static void survey_stacks(Mover *m, const Target *target) {
    const CountedLoop *loop = m->loop;
    bool has_order = false;
    for (int n = 0; n < loop->body->nodes.count; n++) {
        const Node *node = loop->body->nodes.at[n];
        Progression rows;
        if (!counted_rows(loop, node, &rows))
            continue;
        bool reads = node->primitive == &prim_gather;
        m->room += stack_bytes(m, reads ? node_result(node) : node->operands.at[0]);
        m->descending = has_order || !reads ? m->descending : rows.step < 0;
        has_order |= reads;
    }
    m->room = MAX(m->room, FREE_BYTES);
    if (target->memory_limit > 0)
        m->room = MIN(m->room, (double)target->memory_limit / SHARE_OF_MEMORY);
}

static bool move_products(Builder *b, Node *node, void *target) {
    g_autoptr(Arena) scratch = node->primitive == &prim_while ? arena_create() : NULL;
    CountedLoop *loop = counted_open(b, scratch, node);
    if (!loop)
        return false;
    g_autoptr(GHashTable) stacks = g_hash_table_new(NULL, NULL);
    Mover m = {loop, .stacks = stacks};
    survey_stacks(&m, target);
    for (int i = 0; i < node->results.count; i++)
        defer_total(&m, loop->carried.at[i], &prim_dot);
    bool moved = false;
    for (int n = 0; n < loop->body->nodes.count; n++)
        moved |= move_before(&m, loop->body->nodes.at[n]);
    for (int i = 0; i < node->results.count; i++) {
        defer_total(&m, loop->carried.at[i], &prim_reduce);
        defer_rows(&m, i);
    }
    if (!moved && m.deferred.count == 0)
        return false;
    close_with_deferred(&m);
    return true;
}

bool move_products_out_of_loops(Program *program, const Target *target, Error *error) {
    return rewrite_region(program, program->main, move_products, (void *)target, error);
}
