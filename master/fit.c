#include "master/fit.h"

#include "common/ir/rewrite.h"
#include "common/primitives/primitives.h"
#include "master/partition/solo.h"
#include "master/report/table.h"

enum {
    // A plan leaves an eighth of the limit, and at most this, for the process's code and libraries.
    MOST_RESERVE_BYTES = 128 << 20,
    MOST_GROWTH = 4, // of a program's memory, by the passes that hasten it
    MOST_WORKERS = 65536,
    MOST_NODES_ALONE = 4000, // more make no short step
    MOST_FUTILE_DOUBLINGS = 2,
    EXACT_WORKERS = 16, // a larger count is found to within this part of itself
};

// Of what a plan that turned out too large was allowed, the most that the next one is.
static const double TIGHTENING = 0.8;
static const double SHORT_STEP_SECONDS = 5e-3;
// More workers are futile if each still needs this much of what it did.
static const double FUTILE = 0.95;

static int64_t aim_for(const Target *target) {
    return target->memory_limit - MIN(target->memory_limit / 8, MOST_RESERVE_BYTES);
}

static int64_t peak_bytes(const Program *placed, const Target *target) {
    return footprint_bytes(program_footprint(placed, target));
}

static double bytes_of(Values values) {
    double bytes = 0;
    for (int i = 0; i < values.count; i++)
        bytes += (double)type_bytes(values.at[i]->type);
    return bytes;
}

// More than any plan needs: every value, whole. Kernels never store a broadcast that they read.
static double most_bytes(const Region *region) {
    double bytes = bytes_of(region->parameters) + bytes_of(region->results);
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        PrimitiveClass class = node->primitive->class;
        bytes += node->primitive == &prim_broadcast ? 0 : 2 * bytes_of(node->results);
        bytes +=
            class == CLASS_ELEMENTWISE || class == CLASS_ACCUMULATE ? 0 : bytes_of(node->operands);
        for (int r = 0; r < node->regions.count; r++)
            bytes += most_bytes(node->regions.at[r]);
    }
    return bytes;
}

bool may_outgrow_limit(const Program *program, const Target *target) {
    return target->memory_limit > 0 &&
           MOST_GROWTH * most_bytes(program->main) > (double)aim_for(target);
}

typedef struct {
    const Program *source; // as it was before any placing
    Placer place;
} Fitter;

// Keeps whichever needs less of `*best`, which may be NULL, and a new placing with this aim.
static bool try_aim(const Fitter *fitter, Target target, int64_t aim, Program **best,
                    Error *error) {
    Program *program = program_copy(fitter->source);
    target.memory_limit = aim;
    bool ok = fitter->place(program, &target, NULL, error);
    bool is_better = ok && (!*best || peak_bytes(program, &target) < peak_bytes(*best, &target));
    program_free(is_better ? *best : program);
    *best = is_better ? program : *best;
    return ok;
}

// The search may have expected too little, or else too much of what stages keep to small blocks.
// `*best` is left NULL if the first placing, with this peak, is all that there is to try.
static bool try_again(const Fitter *fitter, const Target *target, int64_t peak, Program **best,
                      Error *error) {
    int64_t aim = aim_for(target);
    double tighter = (double)aim * MIN(TIGHTENING, (double)aim / (double)peak);
    int64_t aims[] = {MAX(1, (int64_t)tighter), 0};
    bool has_choice = target->workers > 1 && target->split <= SPLIT_ALWAYS;
    for (size_t i = 0; has_choice && peak > aim && i < G_N_ELEMENTS(aims); i++) {
        if (!try_aim(fitter, *target, aims[i], best, error))
            return false;
        peak = peak_bytes(*best, target);
    }
    return true;
}

// On hosts like the target's. INT64_MAX if the program cannot be placed.
static int64_t least_bytes_on(const Fitter *fitter, Target target, int workers) {
    bool on_one_host = target.workers_per_host == 0 || target.workers_per_host == target.workers;
    if (on_one_host || workers % target.workers_per_host != 0)
        target.workers_per_host = on_one_host ? workers : 1;
    target.workers = workers;
    g_autoptr(Program) best = NULL;
    Error error;
    if (!try_aim(fitter, target, aim_for(&target), &best, &error) ||
        (peak_bytes(best, &target) > target.memory_limit &&
         !try_again(fitter, &target, peak_bytes(best, &target), &best, &error)))
        return INT64_MAX;
    return peak_bytes(best, &target);
}

// 0 if no number would.
static int workers_that_would_do(const Fitter *fitter, const Target *target, int64_t peak) {
    int few = target->workers;
    int enough = 0;
    for (int futile = 0; enough == 0;) {
        if (futile == MOST_FUTILE_DOUBLINGS || 2 * few > MOST_WORKERS)
            return 0;
        int64_t bytes = least_bytes_on(fitter, *target, 2 * few);
        futile = (double)bytes > FUTILE * (double)peak ? futile + 1 : 0;
        peak = MIN(peak, bytes);
        *(bytes <= target->memory_limit ? &enough : &few) = 2 * few;
    }
    while (enough - few > MAX(1, enough / EXACT_WORKERS)) {
        int middle = (few + enough) / 2;
        *(least_bytes_on(fitter, *target, middle) <= target->memory_limit ? &enough : &few) =
            middle;
    }
    return enough;
}

// Other workers would lay the variables out afresh.
static void free_layouts(Program *program) {
    for (int i = 0; i < program->inputs.count; i++) {
        Value *input = program->main->parameters.at[i];
        if (input->layout.kind != LAYOUT_PINNED) {
            program->inputs.at[i].pinned = false;
            input->layout = (Layout){0};
        }
    }
}

static void refuse(const Fitter *fitter, const Program *placed, const Target *target,
                   Error *error) {
    Footprint footprint = program_footprint(placed, target);
    g_autofree char *needed = bytes_text(footprint_bytes(footprint));
    g_autofree char *ports = bytes_text(footprint.port_bytes);
    g_autofree char *working = bytes_text(footprint.working_bytes);
    g_autofree char *limit = bytes_text(target->memory_limit);
    int workers =
        fitter->source ? workers_that_would_do(fitter, target, footprint_bytes(footprint)) : 0;
    g_autofree char *remedy =
        workers > 0 ? g_strdup_printf("%d workers with that much each would do, as would a higher "
                                      "--memory-limit",
                                      workers)
                    : g_strdup("more workers would not be enough: it takes smaller tensors, or a "
                               "higher --memory-limit");
    error_set(error, ERROR_EXHAUSTED,
              "a worker needs %s (%s for weights, feeds and results, and %s of working memory), "
              "but the memory limit is %s; %s",
              needed, ports, working, limit, remedy);
}

// The search cannot see that a split keeps two kernels from merging, which a short step notices.
static bool try_alone(const Fitter *fitter, Program *placed, const Target *target, Error *error) {
    double seconds = estimate_program(placed, target, NULL).seconds;
    if (runs_solo(placed, target) || seconds > SHORT_STEP_SECONDS)
        return true;
    Target aloof = *target;
    aloof.rates.at[RATE_HOST_LATENCY] = aloof.rates.at[RATE_NETWORK_LATENCY] = 1;
    g_autoptr(Program) alone = NULL;
    if (!try_aim(fitter, aloof, 0, &alone, error))
        return false;
    if (runs_solo(alone, target) && estimate_program(alone, target, NULL).seconds < seconds)
        program_take_over(placed, g_steal_pointer(&alone));
    return true;
}

bool fit_program(Program *program, const Target *target, Placer place,
                 const CompileObserver *observer, Error *error) {
    int64_t aim = target->memory_limit > 0 ? aim_for(target) : INT64_MAX;
    bool is_tight = target->memory_limit > 0 && most_bytes(program->main) > (double)aim;
    bool may_go_alone = !is_tight && target->workers > 1 && target->split == SPLIT_AUTO &&
                        program->main->nodes.count <= MOST_NODES_ALONE;
    g_autoptr(Program) source = is_tight || may_go_alone ? program_copy(program) : NULL;
    Fitter fitter = {source, place};
    Target aimed = *target;
    aimed.memory_limit = is_tight ? aim : 0;
    if (!place(program, &aimed, observer, error) ||
        (may_go_alone && !try_alone(&fitter, program, &aimed, error)))
        return false;
    int64_t peak = peak_bytes(program, target);
    g_autoptr(Program) other = NULL;
    if (is_tight && !try_again(&fitter, target, peak, &other, error))
        return false;
    if (other && peak_bytes(other, target) < peak) {
        program_take_over(program, g_steal_pointer(&other));
        peak = peak_bytes(program, target);
    }
    if (observer && observer->after_pass &&
        !observer->after_pass(observer->context, "fit", program, error))
        return false;
    if (target->memory_limit == 0 || peak <= target->memory_limit)
        return true;
    if (source)
        free_layouts(source);
    refuse(&fitter, program, target, observer && observer->excess ? observer->excess : error);
    return observer && observer->excess;
}
