#include "master/compile.h"

#include "master/fit.h"
#include "master/lower/lower.h"
#include "master/optimise/convolutions.h"
#include "master/optimise/loops/products.h"
#include "master/optimise/optimise.h"
#include "master/optimise/weights.h"
#include "master/partition/partition.h"
#include "master/schedule/schedule.h"

// One of the two functions is set.
typedef struct {
    const char *name;
    bool (*run)(Program *program, Error *error);
    bool (*run_for)(Program *program, const Target *target, Error *error);
    unsigned devices; // a bit for each that it is for; 0 for all
} Pass;

// These do the same for any number of workers.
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
    {"winograd", NULL, use_winograd, 1U << DEVICE_CPU},
    {"loop-products", NULL, move_products_out_of_loops, 1U << DEVICE_CPU},
    {"loop-weights", NULL, pack_weights_of_loops, 1U << DEVICE_CPU},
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
    {"stage", NULL, form_stages, 1U << DEVICE_CPU},
    {"order", NULL, order_nodes},
    {"plan-memory", NULL, plan_memory},
    {0},
};

static bool run_passes(const Pass *passes, Program *program, const Target *target,
                       const CompileObserver *observer, Error *error) {
    for (const Pass *pass = passes; pass->name; pass++) {
        if (pass->devices && !(pass->devices & 1U << target->device))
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

bool compile_program(Program *program, const Target *target, const CompileObserver *observer,
                     Error *error) {
    return check_pins(program->main, target->workers, error) &&
           run_passes(preparing, program, target, observer, error) &&
           fit_program(program, target, place, observer, error);
}
