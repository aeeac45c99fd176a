#include "worker/codegen/cpu/nest.h"

#include "common/base/numbers.h"
#include "worker/codegen/cpu/panel.h"

#include <math.h>

enum {
    MOST_TILE_TERMS = 320, // bounds the code of one tile
    MOST_ROWS = 12,
    MANY_TILES = 10, // among which a poor last one costs less than all being small
    LONGEST_SHORT_STEP = 4,
    MOST_UNROLLED_EPILOGUE_TERMS = 4,
    LEAST_PREFETCHING_DEPTH = 96, // a shallower tile ends before memory answers
    PRODUCT_VECTORS = 4,
    SLIDING_VECTORS = 2,
    LONG_CHAIN_TERMS = 24,    // whose latency only more vectors hide
    LONG_SWEEP_VECTORS = 512, // which repay their longer compilation
    LATENCY_CHAINS = 8,       // independent accumulators that keep the arithmetic units busy
};

static const double HORIZONTAL_COST = 12;
static const double SHARED_HORIZONTAL_COST = 4; // among a tile's rows
static const double LOOP_COST = 2;
static const double REREADING_COST = 0.5; // of a factor that many tiles sweep, with no panel
static const double SHUFFLED_LOAD_COST = 5;
static const double GATHERED_LANE_COST = 3;

static int64_t plain_step(const Term *term, int64_t loop) {
    bool plain = term->kind == TERM_LOAD && !term->guard && !term->affine.dynamic;
    return plain && loop != NO_LOOP ? term->affine.steps[loop] : 0;
}

bool has_short_step(const Term *term, int64_t vector_loop) {
    return plain_step(term, vector_loop) > 1 && plain_step(term, vector_loop) <= LONGEST_SHORT_STEP;
}

bool is_transposed(const Term *term, int64_t vector_loop, int64_t row_loop) {
    return plain_step(term, vector_loop) > LONGEST_SHORT_STEP && plain_step(term, row_loop) == 1;
}

// The loop whose rows would make a load a transposition, if the tile is free to take them.
static int transposing_loop(const Kernel *k, const Term *term, int64_t vector_loop) {
    for (int loop = 0; !k->accumulating && !k->ordered && loop < k->extents.rank; loop++)
        if (is_transposed(term, vector_loop, loop))
            return loop;
    return NO_LOOP;
}

bool is_interleaved(const Kernel *k, const Store *store, int64_t vector_loop, int64_t row_loop) {
    if (k->accumulating || k->ordered || vector_loop == NO_LOOP || row_loop == NO_LOOP ||
        has_loop(k->bounded, row_loop) || !store_is_plain(store))
        return false;
    const int64_t *steps = store->address.steps;
    return steps[row_loop] == 1 && steps[vector_loop] == k->extents.at[row_loop] &&
           steps[vector_loop] <= LONGEST_SHORT_STEP;
}

static int interleaving_loop(const Kernel *k, const Store *store, int64_t vector_loop) {
    for (int loop = 0; loop < k->extents.rank; loop++)
        if (is_interleaved(k, store, vector_loop, loop))
            return loop;
    return NO_LOOP;
}

static int widest_bytes(const Kernel *k) {
    int widest = 1;
    for (int t = 0; t < k->terms.count; t++) {
        const Term *term = k->terms.at[t];
        bool is_index = term->dtype == DTYPE_I64 || term->dtype == DTYPE_U64;
        if (term->loops && (!is_index || term->kind == TERM_ACCUMULATE))
            widest = MAX(widest, dtype_bytes(term->dtype));
    }
    for (int s = 0; s < k->stores.count; s++)
        widest = MAX(widest, dtype_bytes(k->stores.at[s].value->dtype));
    return widest;
}

// How often something that depends on `loops` runs, for each point of the kernel.
static double frequency(const Kernel *k, const Dims *spans, unsigned loops) {
    double often = 1;
    for (int loop = 0; !(loops & k->accumulating) && loop < spans->rank; loop++)
        if (has_loop(k->accumulating, loop))
            often /= (double)spans->at[loop];
    return often;
}

static double access_cost(const Affine *address, int loop, int64_t lanes) {
    if (loop == NO_LOOP)
        return 1;
    if (address->dynamic && has_loop(address->dynamic->loops, loop))
        return GATHERED_LANE_COST * (double)lanes;
    int64_t step = ABS(address->steps[loop]);
    return step <= 1 ? 1 : GATHERED_LANE_COST * (double)lanes;
}

// Instructions for each point, with vectors along `loop`.
static double vector_cost(const Kernel *k, const Dims *spans, int loop, int64_t lanes) {
    double cost = LOOP_COST / 4;
    double horizontal = 0;
    bool has_rows = count_iterations(spans, ~k->accumulating) >= LATENCY_CHAINS;
    for (int t = 0; t < k->terms.count; t++) {
        const Term *term = k->terms.at[t];
        unsigned loops = term->kind == TERM_ACCUMULATE ? k->accumulating : term->loops;
        double each =
            term->kind == TERM_LOAD ? access_cost(&term->affine, loop, lanes) : term->loops != 0;
        if (has_short_step(term, loop) || transposing_loop(k, term, loop) != NO_LOOP)
            each = MIN(each, SHUFFLED_LOAD_COST);
        if (term->kind == TERM_LOAD)
            each = MIN(each, panel_load_cost(k, spans, term, loop));
        if (term->kind == TERM_LOAD && has_loop(k->accumulating & term->loops, loop) &&
            count_iterations(spans, ~term->loops) > 2 * MOST_ROWS)
            each += REREADING_COST;
        cost += MAX(each, term->kind == TERM_ACCUMULATE) * frequency(k, spans, loops);
        if (term->kind == TERM_ACCUMULATE && has_loop(k->accumulating, loop))
            horizontal +=
                (has_rows ? SHARED_HORIZONTAL_COST : HORIZONTAL_COST) * frequency(k, spans, 0);
    }
    for (int s = 0; s < k->stores.count; s++) {
        const Affine *address = &k->stores.at[s].address;
        bool shuffled = interleaving_loop(k, &k->stores.at[s], loop) != NO_LOOP;
        cost += (shuffled ? SHUFFLED_LOAD_COST : 2 * access_cost(address, loop, lanes)) *
                frequency(k, spans, affine_loops(address));
    }
    if (loop == NO_LOOP)
        return cost;
    return cost * (double)divide_up(spans->at[loop], lanes) / (double)spans->at[loop] + horizontal;
}

static void choose_vector_loop(const Kernel *k, const Dims *spans, const Machine *machine,
                               Nest *nest) {
    double least = vector_cost(k, spans, NO_LOOP, 1);
    int64_t most_lanes = machine->vector_bytes / widest_bytes(k);
    for (int loop = spans->rank - 1; loop >= 0; loop--) {
        int64_t lanes = MIN(most_lanes, power_of_two_within(2 * spans->at[loop] - 1));
        double cost =
            lanes < 2 || has_loop(k->ordered, loop) ? INFINITY : vector_cost(k, spans, loop, lanes);
        if (cost < least) {
            least = cost;
            nest->vector_loop = loop;
            nest->lanes = lanes;
        }
    }
}

// Whether rows along `loop` can share a load that is made in the accumulating loops.
static bool rows_share_loads(const Kernel *k, const Nest *nest, int loop) {
    for (int t = 0; t < k->terms.count; t++) {
        unsigned loops = k->terms.at[t]->loops;
        if (k->terms.at[t]->kind == TERM_LOAD && (loops & k->accumulating) &&
            !has_loop(loops, loop) &&
            (nest->vector_loop == NO_LOOP || has_loop(loops, nest->vector_loop)))
            return true;
    }
    return false;
}

// The largest size up to `most` that leaves no poor last tile.
static int64_t even_tile(int64_t span, int64_t most, bool bounded) {
    if (span <= most)
        return MAX(span, 1);
    int64_t least = span >= MANY_TILES * most ? most - most / 6 : divide_up(2 * most, 3);
    for (int64_t size = most; size >= least; size--)
        if (span % size == 0)
            return size;
    return bounded ? most : divide_up(span, divide_up(span, most));
}

// A tile of rows to shuffle, if a store is interleaved or a load is transposed. The shorter of its
// two loops goes inside the other, so that one of the two sides is swept in order.
static bool choose_square_tile(const Kernel *k, const Dims *spans, Nest *nest) {
    nest->row_loop = interleaving_loop(k, k->stores.at, nest->vector_loop);
    for (int t = 0; t < k->terms.count && nest->row_loop == NO_LOOP; t++)
        nest->row_loop = transposing_loop(k, k->terms.at[t], nest->vector_loop);
    if (nest->row_loop == NO_LOOP)
        return false;
    nest->lanes = MIN(nest->lanes, k->terms.count < MOST_TILE_TERMS / 16 ? 16 : 8);
    nest->rows = MIN(MAX(nest->lanes, LONGEST_SHORT_STEP), spans->at[nest->row_loop]);
    int kept = 0;
    for (int level = 0; level < nest->depth; level++)
        if (nest->order[level] != nest->row_loop && nest->order[level] != nest->vector_loop)
            nest->order[kept++] = nest->order[level];
    bool rows_inside = spans->at[nest->row_loop] < spans->at[nest->vector_loop];
    nest->order[kept + rows_inside] = nest->row_loop;
    nest->order[kept + !rows_inside] = nest->vector_loop;
    return true;
}

// Rows run along the innermost loop that lets them share loads, if there is one.
static void choose_row_loop(const Kernel *k, const Dims *spans, Nest *nest) {
    for (int level = (int)nest->parallel_depth - 1; level >= 0 && !nest->is_product; level--) {
        int loop = (int)nest->order[level];
        nest->is_product =
            loop != nest->vector_loop && spans->at[loop] > 1 && rows_share_loads(k, nest, loop);
        if (nest->is_product || (nest->row_loop == NO_LOOP && loop != nest->vector_loop))
            nest->row_loop = loop;
    }
    // With vectors along the accumulation, a short loop as rows lets the long factor be read once.
    for (int level = 0; level < nest->parallel_depth; level++) {
        int loop = (int)nest->order[level];
        if (nest->is_product && has_loop(k->accumulating, nest->vector_loop) &&
            spans->at[loop] > 1 && spans->at[loop] <= MOST_ROWS &&
            spans->at[nest->row_loop] > MOST_ROWS && rows_share_loads(k, nest, loop))
            nest->row_loop = loop;
    }
}

// As in a depthwise convolution: a window slides along the rows, and each lane has its own.
static bool slides_along_rows(const Kernel *k, const Nest *nest) {
    if (!nest->is_product || has_loop(k->accumulating, nest->vector_loop))
        return false;
    bool slides = false;
    for (int t = 0; t < k->terms.count; t++) {
        const Term *term = k->terms.at[t];
        if (term->kind != TERM_LOAD || !(term->loops & k->accumulating))
            continue;
        if (!has_loop(term->loops, nest->vector_loop))
            return false;
        int64_t tap = term->affine.steps[nest->order[nest->depth - 1]];
        int64_t row = term->affine.steps[nest->row_loop];
        slides |= tap > 0 && row > 0 && row <= 2 * tap;
    }
    return slides;
}

static bool is_dense_along(const Affine *address, const Term *guard, int64_t loop) {
    return address->steps[loop] == 1 && !address->dynamic && !guard;
}

// Whether lanes are combined, and all that follows reads and writes the rows side by side.
static bool can_turn_epilogue(const Kernel *k, const Nest *nest) {
    if (!has_loop(k->accumulating, nest->vector_loop) || nest->row_loop == NO_LOOP)
        return false;
    for (int t = 0; t < k->terms.count; t++) {
        const Term *term = k->terms.at[t];
        if (term->kind == TERM_LOAD && !(term->loops & k->accumulating) &&
            has_loop(term->loops, nest->row_loop) &&
            !is_dense_along(&term->affine, term->guard, nest->row_loop))
            return false;
    }
    for (int s = 0; s < k->stores.count; s++) {
        const Store *store = &k->stores.at[s];
        if (!store_is_inner(k, store) &&
            !is_dense_along(&store->address, store->guard, nest->row_loop))
            return false;
    }
    return true;
}

static void choose_tile(const Kernel *k, const Dims *spans, const Machine *machine, Nest *nest) {
    int accumulators = count_accumulations(k);
    int inner_terms = 1;
    for (int t = 0; t < k->terms.count; t++) {
        inner_terms +=
            k->terms.at[t]->loops && (!k->accumulating || k->terms.at[t]->loops & k->accumulating);
    }
    int64_t available =
        nest->vector_loop == NO_LOOP ? 1 : divide_up(spans->at[nest->vector_loop], nest->lanes);
    bool vectors_bounded = has_loop(k->bounded, nest->vector_loop);
    int64_t points = MAX(1, MOST_TILE_TERMS / (inner_terms + k->terms.count / 4));
    if (!k->accumulating) {
        int64_t most = CLAMP(points, 1, 4);
        if (inner_terms >= LONG_CHAIN_TERMS && available >= LONG_SWEEP_VECTORS &&
            machine->vector_registers > 16)
            most += most / 2;
        nest->vectors = even_tile(available, most, vectors_bounded);
        return;
    }
    choose_row_loop(k, spans, nest);
    bool shares = nest->is_product;
    bool slides = slides_along_rows(k, nest);
    nest->turns_epilogue = can_turn_epilogue(k, nest);
    nest->rolls_epilogue = shares && !slides && !k->running && !nest->turns_epilogue &&
                           k->terms.count - inner_terms > MOST_UNROLLED_EPILOGUE_TERMS;
    if (nest->rolls_epilogue || nest->turns_epilogue || slides)
        points = MAX(1, MOST_TILE_TERMS / inner_terms);
    int64_t room =
        (shares ? machine->vector_registers * 3 / 4 : LATENCY_CHAINS) / MAX(accumulators, 1);
    points = CLAMP(room, 1, points);
    int64_t most_vectors =
        shares ? MIN(points, PRODUCT_VECTORS * machine->vector_registers / 32) : points;
    if (slides) { // the rows' elements stay in registers from one tap to the next
        points = MIN(points, machine->vector_registers / 2 - SLIDING_VECTORS);
        most_vectors = MIN(points, SLIDING_VECTORS);
    }
    if (has_loop(k->accumulating, nest->vector_loop))
        most_vectors = CLAMP(available / 4, 1, MIN(most_vectors, shares ? 2 : 4));
    nest->vectors = even_tile(available, most_vectors, vectors_bounded);
    if (nest->row_loop != NO_LOOP)
        nest->rows = even_tile(spans->at[nest->row_loop], MIN(points / nest->vectors, MOST_ROWS),
                               has_loop(k->bounded, nest->row_loop));
    if (nest->rows == 1)
        nest->row_loop = NO_LOOP;
}

Nest nest_for(Kernel *kernel, Dims spans, const Machine *machine) {
    Nest nest = {.vector_loop = NO_LOOP, .lanes = 1, .vectors = 1, .row_loop = NO_LOOP, .rows = 1};
    simplify_loops(kernel, nest.bounds, &spans);
    for (int accumulating = 0; accumulating < 2; accumulating++) {
        nest.parallel_depth = nest.depth;
        for (int loop = 0; loop < kernel->extents.rank; loop++)
            if (kernel->extents.at[loop] > 1 &&
                has_loop(kernel->accumulating, loop) == accumulating)
                nest.order[nest.depth++] = loop;
    }
    choose_vector_loop(kernel, &spans, machine, &nest);
    if (!choose_square_tile(kernel, &spans, &nest))
        choose_tile(kernel, &spans, machine, &nest);
    choose_panel(kernel, &spans, &nest);
    nest.prefetches = nest.is_product && nest.row_loop != NO_LOOP && nest.vector_loop != NO_LOOP &&
                      !has_loop(kernel->accumulating, nest.vector_loop) &&
                      count_iterations(&spans, kernel->accumulating) >= LEAST_PREFETCHING_DEPTH;
    return nest;
}

int64_t nest_scratch_bytes(const Nest *nest) {
    return nest->panel.bytes + nest->panel.carried_rows * nest->panel.carried_row_bytes;
}
