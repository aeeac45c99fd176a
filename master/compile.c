#include "master/compile.h"

#include "common/ir/rewrite.h"
#include "master/fit.h"
#include "master/lower/lower.h"
#include "master/optimise/convolutions.h"
#include "master/optimise/loops/products.h"
#include "master/optimise/optimise.h"
#include "master/optimise/strips.h"
#include "master/optimise/weights.h"
#include "master/partition/partition.h"
#include "master/schedule/schedule.h"

// One of the two functions is set.
typedef struct {
    const char *name;
    bool (*run)(Program *program, Error *error);
    bool (*run_for)(Program *program, const Target *target, Error *error);
    unsigned devices;  // a bit for each that it is for; 0 for all
    bool changes_bits; // so a reproducible program, which may or may not have room for it, skips it
} Pass;

// The passes before placing do the same for any number of workers.
static const Pass preparing[] = {
    {"prune", prune_and_unmark},
    {"read-weights", read_small_weights},
    {"share", share_subexpressions},
    {"expand-complex", expand_complex},
    {"fold", fold_constants},
    {"share", share_subexpressions},
    {"expand-routines", NULL, expand_routines},
    {"simplify", simplify},
    {"fold-scales", fold_scales},
    {"trim-convolutions", trim_convolutions, NULL, 1U << DEVICE_CPU},
    {"fold", fold_constants},
    {"share", share_subexpressions},
    {"prune", prune},
    {0},
};

// These buy speed with memory.
static const Pass hastening[] = {
    {"winograd", use_winograd, NULL, 1U << DEVICE_CPU, true},
    {"widen-thin", widen_thin_convolutions, NULL, 1U << DEVICE_CPU, true},
    {"loop-products", NULL, move_products_out_of_loops, 1U << DEVICE_CPU, true},
    {"loop-weights", NULL, pack_weights_of_loops, 1U << DEVICE_CPU, true},
    {"pair-products", NULL, pair_products, 1U << DEVICE_CPU, true},
    {"pack-weights", NULL, pack_constant_weights, 1U << DEVICE_CPU, true},
    {"turn-factors", NULL, turn_left_factors, 1U << DEVICE_CPU},
    {0},
};

static const Pass lowering[] = {
    {"lower-products", NULL, lower_products},
    {"reshape-images", reshape_images, NULL, 1U << DEVICE_CPU},
    {"shape-products", NULL, shape_cuda_products, 1U << DEVICE_CUDA},
    {"fix-order", NULL, fix_reduction_order},
    {"prune", prune},
    {"lift-constants", lift_constants},
    {"precompute", precompute_weights},
    {"count-trips", expect_trips},
    {0},
};

static const Pass placing[] = {
    {"partition", NULL, partition},
    {"fuse", fuse},
    {"merge-kernels", merge_kernels},
    {"merge-rows", merge_rows, NULL, 1U << DEVICE_CUDA},
    {"limit-loops", NULL, limit_loops},
    {"stage", NULL, form_stages, 1U << DEVICE_CPU},
    {"order", NULL, order_nodes},
    {"plan-memory", NULL, plan_memory},
    {0},
};

static bool run_passes(const Pass *passes, Program *program, const Target *target,
                       const CompileObserver *observer, Error *error) {
    for (const Pass *pass = passes; pass->name; pass++) {
        if ((pass->devices && !(pass->devices & 1U << target->device)) ||
            (pass->changes_bits && target->reproducible))
            continue;
        if (!(pass->run ? pass->run(program, error) : pass->run_for(program, target, error)))
            return false;
        if (observer && observer->after_pass &&
            !observer->after_pass(observer->context, pass->name, program, error))
            return false;
    }
    return true;
}

static bool place(Program *program, const Target *target, const CompileObserver *observer,
                  Error *error) {
    return run_passes(placing, program, target, observer, error);
}

static bool finish(Program *program, const Target *target, const CompileObserver *observer,
                   Error *error) {
    return run_passes(lowering, program, target, observer, error) &&
           fit_program(program, target, place, observer, error);
}

// A program that does not fit once it is hastened starts again from what it was.
static bool hasten_and_finish(Program *program, const Target *target,
                              const CompileObserver *observer, Error *error) {
    g_autoptr(Program) plain = may_outgrow_limit(program, target) ? program_copy(program) : NULL;
    int node_count = program->node_count;
    if (!run_passes(hastening, program, target, observer, error))
        return false;
    if (!plain || program->node_count == node_count)
        return finish(program, target, observer, error);
    CompileObserver strict = observer ? *observer : (CompileObserver){0};
    strict.excess = NULL;
    if (finish(program, target, &strict, error))
        return true;
    if (error->code != ERROR_EXHAUSTED)
        return false;
    program_take_over(program, g_steal_pointer(&plain));
    return finish(program, target, observer, error);
}

bool compile_program(Program *program, const Target *target, const CompileObserver *observer,
                     Error *error) {
    return check_pins(program->main, target->workers, error) &&
           run_passes(preparing, program, target, observer, error) &&
           (target->is_frugal ? finish : hasten_and_finish)(program, target, observer, error);
}
