#include "master/optimise/loops/counted.h"

#include "common/ir/rewrite.h"
#include "master/optimise/constants.h"
#include "master/optimise/regions.h"

enum {
    MOST_TRIPS = INT32_MAX,
    LARGEST_BITS = 60, // of a progression's terms, so that sums of a few cannot overflow
};

typedef __int128 Wide;

typedef struct {
    int uses;
    bool progresses;
    Progression progression;
    int64_t holds; // a boolean is true in so many trips from the first, up to MOST_TRIPS
    bool ends;     // and is false in the next
} Fact;

static const Fact *fact_of(const CountedLoop *loop, const Value *x) {
    static const Fact nothing;
    const Fact *fact = g_hash_table_lookup(loop->facts, x);
    return fact ? fact : &nothing;
}

static bool is_within(Wide x, DType dtype) {
    Wide limit = (Wide)1 << LARGEST_BITS;
    return x >= MAX(-limit, scalar_lowest(dtype).integer) &&
           x <= MIN(limit, scalar_highest(dtype).bits);
}

static Fact progressing(const CountedLoop *loop, DType dtype, Wide first, Wide step) {
    bool fits = dtype_is(dtype, KIND_INTEGER) && is_within(step, DTYPE_I64) &&
                is_within(first, dtype) && is_within(first + step * (loop->trips - 1), dtype);
    return (Fact){.progresses = fits, .progression = {(int64_t)first, (int64_t)step}};
}

static Fact of_constant(const CountedLoop *loop, Value *x) {
    Scalar value;
    if (rank_of(x) > 0 || !is_kind(x, KIND_BITS) || !splat_element(x, &value))
        return (Fact){0};
    if (dtype_of(x) == DTYPE_BOOL)
        return (Fact){.holds = value.bits ? MOST_TRIPS : 0, .ends = !value.bits};
    return progressing(loop, dtype_of(x),
                       is_kind(x, KIND_SIGNED) ? value.integer : (Wide)value.bits, 0);
}

static Fact of_invariant(const CountedLoop *loop, Value *x) {
    Value *argument = counted_argument(loop, x);
    return of_constant(loop, argument ? argument : x);
}

static Fact of_counter(const CountedLoop *loop, const Carried *carried) {
    const Value *next = carried->next;
    while (made_by(next, &prim_check))
        next = next->node->operands.at[1];
    const Node *sum = made_by(next, &prim_add);
    const Node *node = sum ? sum : made_by(next, &prim_subtract);
    Fact first = of_constant(loop, carried->initial);
    for (int side = 0; node && first.progresses && side < (sum ? 2 : 1); side++) {
        Fact step = of_invariant(loop, node->operands.at[1 - side]);
        if (node->operands.at[side] == carried->parameter && step.progresses)
            return progressing(loop, dtype_of(carried->next), first.progression.first,
                               sum ? step.progression.first : -step.progression.first);
    }
    return (Fact){0};
}

// Of the condition that margin + step * trip is positive.
static Fact while_positive(int64_t margin, int64_t step) {
    int64_t holds = margin <= 0 ? 0 : step >= 0 ? MOST_TRIPS : (margin - step - 1) / -step;
    return (Fact){.holds = MIN(holds, MOST_TRIPS), .ends = holds < MOST_TRIPS};
}

static Fact of_progressions(const CountedLoop *loop, const Node *node, Progression x,
                            Progression y) {
    const Primitive *p = node->primitive;
    DType dtype = dtype_of(node_result(node));
    if (p == &prim_convert)
        return progressing(loop, dtype, x.first, x.step);
    if (p == &prim_negate)
        return progressing(loop, dtype, -x.first, -x.step);
    if (p == &prim_add)
        return progressing(loop, dtype, x.first + y.first, x.step + y.step);
    if (p == &prim_subtract)
        return progressing(loop, dtype, x.first - y.first, x.step - y.step);
    if (p == &prim_multiply && (x.step == 0 || y.step == 0))
        return progressing(loop, dtype, (Wide)x.first * y.first,
                           (Wide)x.first * y.step + (Wide)x.step * y.first);
    if (p == &prim_less || p == &prim_less_equal)
        return while_positive(y.first - x.first + (p == &prim_less_equal), y.step - x.step);
    return (Fact){0};
}

static Fact of_node(const CountedLoop *loop, const Node *node) {
    if (node->operands.count == 0)
        return of_constant(loop, node_result(node));
    const Fact *x = fact_of(loop, node->operands.at[0]);
    const Fact *y = fact_of(loop, node->operands.at[node->operands.count - 1]);
    if (node->primitive == &prim_check)
        return x->holds >= loop->trips ? *y : (Fact){0};
    if (node->primitive == &prim_bit_and)
        return (Fact){.holds = MIN(x->holds, y->holds),
                      .ends =
                          (x->ends && x->holds <= y->holds) || (y->ends && y->holds <= x->holds)};
    return x->progresses && y->progresses
               ? of_progressions(loop, node, x->progression, y->progression)
               : (Fact){0};
}

static void note(CountedLoop *loop, Value *x, Fact fact) {
    fact.uses = 0;
    g_hash_table_insert(loop->facts, x, arena_copy(loop->scratch, &fact, sizeof fact));
}

static void note_uses(CountedLoop *loop, Values values) {
    for (int i = 0; i < values.count; i++)
        ((Fact *)g_hash_table_lookup(loop->facts, values.at[i]))->uses++;
}

// Finds what holds over `trips` trips, and returns how many the loop then makes, or 0.
static int64_t survey(CountedLoop *loop, int64_t trips) {
    loop->trips = trips;
    for (int i = 0; i < loop->carried.count; i++)
        note(loop, loop->carried.at[i].parameter, of_counter(loop, &loop->carried.at[i]));
    for (int i = 0; i < loop->fixed.count; i++)
        note(loop, loop->fixed.at[i], of_invariant(loop, loop->fixed.at[i]));
    for (int n = 0; n < loop->body->nodes.count; n++) {
        const Node *node = loop->body->nodes.at[n];
        note_uses(loop, node->operands);
        for (int i = 0; i < node->results.count; i++)
            note(loop, node->results.at[i], node->regions.count ? (Fact){0} : of_node(loop, node));
    }
    note_uses(loop, loop->body->results);
    const Fact *go = fact_of(loop, loop->body->results.at[0]);
    return go->ends ? go->holds + 1 : 0;
}

static void note_stack(const CountedLoop *loop, Carried *carried) {
    Progression rows;
    const Node *writer = counted_writer(loop, carried, &rows);
    if (writer && made_by(carried->initial, &prim_unset)) {
        carried->stacked = writer->operands.at[0];
        carried->descending = rows.step < 0;
    }
}

static void free_table(void *table) {
    g_hash_table_unref(table);
}

CountedLoop *counted_open(Builder *b, Arena *scratch, const Node *node) {
    Scalar go;
    if (node->primitive != &prim_while || !splat_element(node->operands.at[0], &go) || !go.bits)
        return NULL;
    Region *body = node->regions.at[0];
    CountedLoop *loop = ARENA_NEW(scratch, CountedLoop);
    *loop = (CountedLoop){b, .scratch = scratch, .node = node, .body = body,
                          .facts = g_hash_table_new(NULL, NULL)};
    arena_adopt(scratch, loop->facts, free_table);
    for (int i = 0; i < body->parameters.count; i++) {
        Value *argument = node->operands.at[i + 1], *parameter = body->parameters.at[i];
        if (i < node->results.count) {
            LIST_PUSH(
                scratch, &loop->carried,
                ((Carried){argument, parameter, body->results.at[i + 1], node->results.at[i]}));
        } else {
            LIST_PUSH(scratch, &loop->fixed, parameter);
            LIST_PUSH(scratch, &loop->arguments, argument);
        }
    }
    // The first count takes no heed of wrapping or of checks.
    int64_t trips = survey(loop, 1);
    if (trips < 2 || survey(loop, trips) != trips)
        return NULL;
    for (int i = 0; i < loop->carried.count; i++)
        note_stack(loop, &loop->carried.at[i]);
    loop->start = builder_for(b->program, region_create(b->program), b->error);
    loop->end = builder_for(b->program, region_create(b->program), b->error);
    loop->start.origin = loop->end.origin = node->origin;
    return loop;
}

static void add_all(GHashTable *set, Values values) {
    for (int i = 0; i < values.count; i++)
        g_hash_table_add(set, values.at[i]);
}

static void drop_dead_nodes(Region *body) {
    g_autoptr(GHashTable) live = g_hash_table_new(NULL, NULL);
    add_all(live, body->results);
    Nodes *nodes = &body->nodes;
    int first = nodes->count;
    for (int n = nodes->count - 1; n >= 0; n--) {
        Node *node = nodes->at[n];
        bool stays = node->results.count != 1 || node->regions.count > 0 ||
                     (node->primitive == &prim_check && !node_result(node)->replacement) ||
                     g_hash_table_contains(live, node_result(node));
        if (stays) {
            add_all(live, node->operands);
            nodes->at[--first] = node;
        }
    }
    nodes->count -= first;
    for (int n = 0; n < nodes->count; n++)
        nodes->at[n] = nodes->at[first + n];
}

bool counted_close(CountedLoop *loop) {
    Program *program = loop->outer->program;
    Region *body = loop->body;
    Values operands = values_copy(program, VALUES(loop->node->operands.at[0]));
    body->parameters = NO_VALUES;
    body->results.count = 1;
    for (int i = 0; i < loop->carried.count; i++) {
        const Carried *carried = &loop->carried.at[i];
        if (carried->dropped)
            continue;
        LIST_PUSH(program->arena, &operands, carried->initial);
        values_adopt(program, &body->parameters, carried->parameter);
        LIST_PUSH(program->arena, &body->results, carried->next);
    }
    for (int i = 0; i < loop->fixed.count; i++) {
        LIST_PUSH(program->arena, &operands, loop->arguments.at[i]);
        values_adopt(program, &body->parameters, loop->fixed.at[i]);
    }
    for (int n = 0; n < loop->end.region->nodes.count; n++)
        LIST_PUSH(program->arena, &body->nodes, loop->end.region->nodes.at[n]);
    region_patch(program, body, loop->start.region);
    drop_dead_nodes(body);
    loop->outer->failed |= loop->start.failed || loop->end.failed;
    const Node *built = build_again(loop->outer, loop->node, operands);
    for (int i = 0, at = 0; i < loop->carried.count; i++) {
        Carried *carried = &loop->carried.at[i];
        if (carried->dropped)
            continue;
        Value *result = built ? built->results.at[at++] : carried->initial;
        if (carried->result)
            carried->result->replacement = result;
        carried->result = result;
    }
    return true;
}

bool counted_progression(const CountedLoop *loop, const Value *x, Progression *progression) {
    *progression = fact_of(loop, x)->progression;
    return fact_of(loop, x)->progresses;
}

bool counted_always_holds(const CountedLoop *loop, const Value *condition) {
    return fact_of(loop, condition)->holds >= loop->trips;
}

int counted_uses(const CountedLoop *loop, const Value *x) {
    return fact_of(loop, x)->uses;
}

Value *counted_argument(const CountedLoop *loop, const Value *x) {
    int at = x->index - loop->node->results.count;
    return at >= 0 && at < loop->fixed.count && loop->fixed.at[at] == x ? loop->arguments.at[at]
                                                                        : NULL;
}

bool counted_rows(const CountedLoop *loop, const Node *node, Progression *rows) {
    bool reads = node->primitive == &prim_gather && node->attributes->axis == 0;
    if ((!reads && node->primitive != &prim_scatter) || node->operands.count != (reads ? 2 : 3) ||
        !counted_progression(loop, node->operands.at[1], rows) || rows->step == 0)
        return false;
    int64_t last = rows->first + rows->step * (loop->trips - 1);
    return MIN(rows->first, last) >= 0 &&
           MAX(rows->first, last) < extent_of(node->operands.at[reads ? 0 : 2], 0);
}

const Node *counted_writer(const CountedLoop *loop, const Carried *carried, Progression *rows) {
    const Node *scatter = made_by(carried->next, &prim_scatter);
    return scatter && counted_rows(loop, scatter, rows) &&
                   scatter->operands.at[2] == carried->parameter &&
                   counted_uses(loop, carried->next) == 1
               ? scatter
               : NULL;
}

// It is in no list of the body's until the loop is closed.
static Value *new_parameter(const CountedLoop *loop, Type type) {
    return region_add_parameter(loop->outer->program, &(Region){0}, type);
}

Value *counted_add_fixed(CountedLoop *loop, Value *argument) {
    Value *parameter = new_parameter(loop, argument->type);
    LIST_PUSH(loop->scratch, &loop->fixed, parameter);
    LIST_PUSH(loop->scratch, &loop->arguments, argument);
    return parameter;
}

Value *counted_add_carried(CountedLoop *loop, Value *initial) {
    Value *parameter = new_parameter(loop, initial->type);
    LIST_PUSH(loop->scratch, &loop->carried, ((Carried){initial, parameter, parameter}));
    return parameter;
}

static Value *trip_counter(CountedLoop *loop) {
    for (int i = 0; i < loop->carried.count; i++) {
        Value *x = loop->carried.at[i].parameter;
        Progression p;
        if (!loop->carried.at[i].dropped && dtype_of(x) == DTYPE_I64 &&
            counted_progression(loop, x, &p) && p.first == 0 && p.step == 1)
            return x;
    }
    Value *trip = counted_add_carried(loop, build_int64(loop->outer, 0));
    loop->carried.at[loop->carried.count - 1].next = build_plus(&loop->start, trip, 1);
    return trip;
}

Value *counted_index(CountedLoop *loop, Progression progression) {
    Builder *b = &loop->start;
    Value *index = loop->trip = loop->trip ? loop->trip : trip_counter(loop);
    if (progression.step != 1)
        index = build_multiply(b, index, build_int64(b, progression.step));
    return progression.first == 0 ? index : build_add(b, index, build_int64(b, progression.first));
}

Progression stack_rows(const CountedLoop *loop, bool descending) {
    return descending ? (Progression){loop->trips - 1, -1} : (Progression){0, 1};
}

int counted_stack(CountedLoop *loop, Value *x, bool descending) {
    for (int i = 0; i < loop->carried.count; i++) {
        const Carried *stack = &loop->carried.at[i];
        if (stack->stacked == x && stack->descending == descending && !stack->dropped)
            return i;
    }
    Value *row = counted_index(loop, stack_rows(loop, descending));
    Attributes type = {.dtype = dtype_of(x), .shape = dims_join(DIMS(loop->trips), shape_of(x))};
    Value *stack = counted_add_carried(loop, build(loop->outer, &prim_unset, &type, NO_VALUES));
    int at = loop->carried.count - 1;
    loop->carried.at[at].stacked = x;
    loop->carried.at[at].descending = descending;
    loop->carried.at[at].next = build(&loop->end, &prim_scatter, NULL, VALUES(x, row, stack));
    return at;
}

Value *build_stack_of_rows(const CountedLoop *loop, Value *table, Progression rows,
                           bool descending) {
    Dims shape = shape_of(table);
    Dims starts = dims_filled(shape.rank, 0), strides = dims_filled(shape.rank, 1);
    starts.at[0] = rows.first + (descending ? rows.step * (loop->trips - 1) : 0);
    strides.at[0] = descending ? -rows.step : rows.step;
    shape.at[0] = loop->trips;
    return build_slice(loop->outer, table, starts, strides, shape);
}
