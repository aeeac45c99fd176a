// Each rate comes from a tiny program, which takes the path of any other.
#include "master/session/gauge.h"

#include "common/ir/text.h"
#include "master/partition/cost.h"

#include <glib/gstdio.h>
#include <math.h>
#include <time.h>
#include <unistd.h>

enum {
    FEWEST_STEPS = 4,
    MOST_STEPS = 200,
    PRODUCT_DEPTH = 512,
    PRODUCT_ROWS_PER_THREAD = 384,
    SWEPT_ELEMENTS = 12 << 20, // read and then written, which is more than a cache holds
    GATHERED_ELEMENTS = 1 << 20,
    LEAST_MEMORY_LIMIT = 512 << 20, // under which even what measuring leaves behind would count
};

static const double BRIEF_SECONDS = 0.01, FULL_SECONDS = 0.05; // for each program
// Workers may share a cache while they are measured and not when they next run, and a difference of
// two noisy times may come out near zero. A plan that counts on such a wire can take twice as long,
// while one that doubts it loses little. So this is the best that is believed of any.
static const double LEAST_LATENCY = 2.5e-7, MOST_BANDWIDTH = 1e10;
// A master that has less of its processor than this, while it computes, shares it with other work.
static const double UNDISTURBED = 0.6;

typedef struct {
    Workers *workers;
    Target target;
    Error *error;
    bool is_brief;
    bool failed;
    double elapsed;   // in steps
    double processor; // the master's time among that
} Gauge;

static double seconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

// Whatever else the machine does can only add to a time, so the least is the truest.
static double fastest_step(Gauge *gauge, Handle program, Handle input, Handle *output) {
    double fastest = INFINITY;
    double start = seconds_on(CLOCK_MONOTONIC);
    gauge->processor -= seconds_on(CLOCK_THREAD_CPUTIME_ID);
    for (int step = 0; step < MOST_STEPS && !gauge->failed; step++) {
        double before = seconds_on(CLOCK_MONOTONIC);
        if (step >= FEWEST_STEPS &&
            before - start > (gauge->is_brief ? BRIEF_SECONDS : FULL_SECONDS))
            break;
        gauge->failed = !workers_run(gauge->workers, program, &input, output, gauge->error);
        double seconds = seconds_on(CLOCK_MONOTONIC) - before;
        fastest = MIN(fastest, seconds);
    }
    gauge->processor += seconds_on(CLOCK_THREAD_CPUTIME_ID);
    gauge->elapsed += seconds_on(CLOCK_MONOTONIC) - start;
    return fastest;
}

// Of a step in which every worker computes %y from all of %x, which lies in this layout.
static double step_seconds(Gauge *gauge, Dims shape, Layout layout, const char *lines) {
    Type type = {DTYPE_F32, shape};
    g_autofree char *text = g_strdup_printf("program\n%%x = input feed \"x\" : %s\n%s\n"
                                            "output fetch \"y\" %%y\n",
                                            type_text(type).text, lines);
    g_autoptr(Program) program = gauge->failed ? NULL : program_from_text(text, gauge->error);
    const Tensor *zeros = program ? tensor_create(program->arena, type, gauge->error) : NULL;
    if (zeros) {
        program->inputs.at[0].pinned = true;
        program->main->parameters.at[0]->layout = layout;
    }
    Handle held[3] = {0};
    gauge->failed = !zeros || !compile_program(program, &gauge->target, NULL, gauge->error) ||
                    !workers_load(gauge->workers, program, &held[0], gauge->error) ||
                    !workers_put(gauge->workers, zeros, layout, &held[1], gauge->error);
    double seconds = fastest_step(gauge, held[0], held[1], &held[2]);
    for (size_t i = 0; i < G_N_ELEMENTS(held); i++)
        if (held[i])
            workers_drop(gauge->workers, held[i]);
    return seconds;
}

static double gathering_seconds(Gauge *gauge, int64_t elements, Layout layout) {
    const char *lines = "%y = reduce %x axes=[0] combiner=max";
    double with = step_seconds(gauge, DIMS(elements), layout, lines);
    double without = step_seconds(gauge, DIMS(elements), (Layout){0}, lines);
    return MAX(with - without, with / 10);
}

// Scales the typical latency and bandwidth by how far off they are for a small and a large gather.
static void gauge_wire(Gauge *gauge, Layout layout, RateKind latency, RateKind bandwidth,
                       Rates *rates) {
    HopCost typical =
        hop_cost((Type){DTYPE_F32, DIMS(GATHERED_ELEMENTS)}, layout, (Layout){0}, &gauge->target);
    double small = gathering_seconds(gauge, gauge->target.workers, layout);
    double large = gathering_seconds(gauge, GATHERED_ELEMENTS, layout);
    rates->at[latency] = typical_cpu_rates.at[latency] * small / typical.latency;
    rates->at[bandwidth] =
        typical_cpu_rates.at[bandwidth] * typical.seconds / MAX(large - small, large / 10);
}

static void gauge_wires(Gauge *gauge, Rates *rates) {
    int per_host = target_workers_per_host(&gauge->target);
    int columns = per_host < gauge->target.workers ? per_host : 1;
    Cut cut = {.granule = 1};
    Layout between = layout_for_split(split_on_mesh(columns, cut, (Cut){0}));
    Layout within = columns > 1 ? layout_for_split(split_on_mesh(columns, (Cut){0}, cut)) : between;
    if (per_host > 1)
        gauge_wire(gauge, within, RATE_HOST_LATENCY, RATE_HOST_BANDWIDTH, rates);
    if (per_host < gauge->target.workers)
        gauge_wire(gauge, between, RATE_NETWORK_LATENCY, RATE_NETWORK_BANDWIDTH, rates);
}

// A job should not wait for much memory to be touched, so a brief measurement leaves that rate out.
static bool measure(Gauge gauge, Rates *rates, bool *was_busy) {
    const Target *target = &gauge.target;
    gauge.target.split = SPLIT_NEVER;
    gauge.target.reproducible = false;
    gauge.target.rates = (Rates){0};
    *rates = (Rates){0};
    int64_t rows = MAX(PRODUCT_DEPTH, (int64_t)PRODUCT_ROWS_PER_THREAD * target->threads);
    g_autofree char *product =
        g_strdup_printf("%%w = slice %%x starts=[0,0] strides=[1,1] shape=[%d,%d]\n"
                        "%%y = dot %%x %%w",
                        PRODUCT_DEPTH, PRODUCT_DEPTH);
    rates->at[RATE_FLOPS] = 2.0 * (double)rows * PRODUCT_DEPTH * PRODUCT_DEPTH / target->threads /
                            step_seconds(&gauge, DIMS(rows, PRODUCT_DEPTH), (Layout){0}, product);
    if (!gauge.is_brief)
        rates->at[RATE_MEMORY] =
            2.0 * SWEPT_ELEMENTS * sizeof(float) / target->threads /
            step_seconds(&gauge, DIMS(SWEPT_ELEMENTS), (Layout){0}, "%y = negate %x");
    *was_busy = gauge.processor < UNDISTURBED * gauge.elapsed;
    gauge_wires(&gauge, rates);
    workers_trim(gauge.workers);
    return !gauge.failed || FAIL_IN(gauge.error, "measuring the cluster");
}

bool gauge_rates(Workers *workers, const Target *target, Rates *rates, bool *was_busy,
                 Error *error) {
    return measure((Gauge){workers, *target, error}, rates, was_busy);
}

// It names no host, since a scheduler gives each run of a job other ones.
static char *rates_path(const Target *target) {
    g_autofree char *name =
        g_strdup_printf("%s-%d-workers-%d-per-host-%d-threads", device_name(target->device),
                        target->workers, target_workers_per_host(target), target->threads);
    return g_build_filename(g_get_user_cache_dir(), "shoal", "rates", name, NULL);
}

Rates kept_rates(const Target *target) {
    g_autofree char *path = rates_path(target);
    g_autofree char *text = NULL;
    Rates rates = {0};
    Error damaged;
    bool ok = g_file_test(path, G_FILE_TEST_IS_REGULAR) &&
              g_file_get_contents(path, &text, NULL, NULL) &&
              rates_parse(g_strstrip(text), &rates, &damaged);
    return ok ? rates : (Rates){0};
}

static bool make_folder_for(const char *path, Error *error) {
    g_autofree char *folder = g_path_get_dirname(path);
    return (g_mkdir_with_parents(folder, S_IRWXU) == 0 && access(folder, W_OK) == 0) ||
           FAIL_ERRNO(error, "cannot write in %s", folder);
}

static bool write_rates(const char *path, Rates rates, Error *error) {
    g_autofree char *text = rates_text(rates);
    g_autoptr(GError) failure = NULL;
    return make_folder_for(path, error) &&
           (g_file_set_contents(path, text, -1, &failure) ||
            FAIL(error, ERROR_PRECONDITION, "cannot keep the rates: %s", failure->message));
}

bool keep_rates(const Target *target, Rates rates, Error *error) {
    g_autofree char *path = rates_path(target);
    return write_rates(path, rates, error);
}

// Of two jobs that measure at once, both go by the first to finish. Without a place to keep a
// measurement there is none, and the typical rates serve on every run. So they do if the machine
// was busy, for which an empty file is kept.
static void measure_once(Workers *workers, const Target *target) {
    g_autofree char *path = rates_path(target);
    if (g_file_test(path, G_FILE_TEST_EXISTS))
        return;
    g_autofree char *draft = g_strdup_printf("%s.%s.%d", path, g_get_host_name(), getpid());
    Rates rates;
    bool was_busy = false;
    Error ignored;
    if (make_folder_for(path, &ignored) &&
        measure((Gauge){workers, *target, &ignored, .is_brief = true}, &rates, &was_busy) &&
        write_rates(draft, was_busy ? (Rates){0} : rates, &ignored) && link(draft, path) != 0)
        g_debug("another job has kept its rates in %s", path);
    g_unlink(draft);
}

static void doubt_wire(double *latency, double *bandwidth) {
    if (*latency > 0)
        *latency = MAX(*latency, LEAST_LATENCY);
    *bandwidth = MIN(*bandwidth, MOST_BANDWIDTH);
}

Rates rates_to_plan_by(Workers *workers, const Target *target) {
    if (target->workers == 1 || target->split != SPLIT_AUTO ||
        target->memory_limit < LEAST_MEMORY_LIMIT)
        return (Rates){0};
    if (workers)
        measure_once(workers, target);
    // To a power of two times the typical one, so that even a new measurement seldom changes a
    // plan.
    Rates rates = kept_rates(target);
    for (RateKind kind = 0; kind < RATE_COUNT; kind++)
        if (rates.at[kind] > 0)
            rates.at[kind] = typical_cpu_rates.at[kind] *
                             exp2(round(log2(rates.at[kind] / typical_cpu_rates.at[kind])));
    doubt_wire(&rates.at[RATE_HOST_LATENCY], &rates.at[RATE_HOST_BANDWIDTH]);
    doubt_wire(&rates.at[RATE_NETWORK_LATENCY], &rates.at[RATE_NETWORK_BANDWIDTH]);
    return rates;
}
