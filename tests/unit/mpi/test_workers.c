// Rank 0 runs these tests as the master, while the other ranks serve it.
#include "common/formats/npy.h"
#include "common/ir/text.h"
#include "master/compile.h"
#include "tests/unit/support/suite.h"
#include "worker/worker.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MEMORY_LIMIT = 17 << 19 // 8.5 MiB
};

static const Layout replicated = {LAYOUT_REPLICATED};
static Workers *workers;
static Arena *arena;
static Error error;
static char *path;

// The sanitizer has an allocator of its own.
#ifndef __SANITIZE_ADDRESS__
static _Thread_local int allocations;

void *__libc_malloc(size_t size);

// Open MPI lengthens its own queues when messages happen to arrive early.
void *malloc(size_t size) {
    Dl_info caller;
    allocations += !dladdr(__builtin_return_address(0), &caller) ||
                   !(strstr(caller.dli_fname, "/libmpi") || strstr(caller.dli_fname, "/libopen-") ||
                     strstr(caller.dli_fname, "/mca_"));
    return __libc_malloc(size);
}
#endif

static void start(void) {
    workers = workers_start(&(WorkerOptions){1, MEMORY_LIMIT, 30}, &error);
    ASSERT_OK(workers != NULL, error);
    if (!workers_is_master(workers)) {
        workers_serve(workers);
        workers_stop(workers);
        exit(EXIT_SUCCESS);
    }
    arena = arena_create();
    close(g_file_open_tmp("workers-XXXXXX.npy", &path, NULL));
}

static void stop(void) {
    unlink(path);
    g_free(path);
    arena_free(arena);
    workers_stop(workers);
}

// The leading part, of shape `part`, of a tensor whose elements are their own offsets.
static Tensor *numbered_part(Dims whole, Dims part) {
    Tensor *tensor = tensor_create(arena, (Type){DTYPE_I32, part}, &error);
    Dims index = dims_filled(part.rank, 0);
    for (int64_t i = 0; i < tensor_count(tensor); i++, dims_advance(&index, &part))
        tensor_set(tensor, i, (Scalar){.integer = dims_offset(whole, &index)});
    return tensor;
}

static Tensor *numbered(Dims shape) {
    return numbered_part(shape, shape);
}

static Handle put(const Tensor *tensor, Layout layout) {
    Handle handle = 0;
    ASSERT_OK(workers_put(workers, tensor, layout, &handle, &error), error);
    return handle;
}

static const Tensor *get(Handle handle, Dims shape) {
    const Tensor *tensor = workers_get(workers, handle, shape, arena, &error);
    ASSERT_OK(tensor != NULL, error);
    return tensor;
}

static void assert_holds(Handle handle, const Tensor *expected) {
    ck_assert(tensor_equal(get(handle, expected->type.shape), expected));
}

static const Dims shapes[] = {{0}, {1, {5}}, {2, {0, 3}}, {2, {5, 10}}, {3, {17, 2, 301}}};

// Replicated for -1.
static Layout layout_along(int axis) {
    return axis < 0 ? replicated : layout_split(axis, axis == 1 ? 4 : 1);
}

static Dims leading_half(Dims shape) {
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = (shape.at[axis] + 1) / 2;
    return shape;
}

START_TEST(tensors_come_back_from_every_layout) {
    Dims shape = shapes[_i];
    for (int from = -1; from < shape.rank; from++) {
        for (int to = -1; to < shape.rank; to++) {
            Handle handle = put(numbered(shape), layout_along(from));
            ASSERT_OK(workers_relayout(workers, handle, layout_along(to), &error), error);
            assert_holds(handle, numbered(shape));
            assert_holds(handle, numbered_part(shape, leading_half(shape)));
            workers_drop(workers, handle);
        }
    }
}
END_TEST

START_TEST(files_are_written_and_read_in_parts) {
    Dims shape = shapes[_i];
    for (int axis = -1; axis < shape.rank; axis++) {
        Handle written = put(numbered(shape), layout_along(axis));
        const Dims parts[] = {shape, leading_half(shape)};
        for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
            Tensor *expected = numbered_part(shape, parts[i]);
            ASSERT_OK(workers_write_npy(workers, written, parts[i], path, &error), error);
            g_autofree char *bytes = NULL;
            size_t length;
            size_t data_bytes = (size_t)type_bytes(expected->type);
            ck_assert(g_file_get_contents(path, &bytes, &length, NULL) && length > data_bytes);
            ck_assert_mem_eq(bytes + length - data_bytes, expected->data, data_bytes);

            Handle read;
            Layout layout = layout_along(shape.rank - 2 - axis);
            ASSERT_OK(workers_read_npy(workers, path, expected->type, layout, &read, &error),
                      error);
            assert_holds(read, expected);
            workers_drop(workers, read);
        }
        workers_drop(workers, written);
    }
}
END_TEST

// Of the workers that hold the same shard, one writes it and all read it.
START_TEST(tensors_on_a_mesh_come_back) {
    Dims shape = DIMS(5, 10);
    const Cut cuts[][MESH_AXES] = {{{0, 1}, {1, 3}}, {{1, 1}, {0}}, {{0}, {0, 2}}};
    int columns = workers_shape(workers).workers == 4 ? 2 : 0;
    Layout layouts[G_N_ELEMENTS(cuts)];
    for (size_t i = 0; i < G_N_ELEMENTS(cuts); i++)
        layouts[i] = layout_for_split(split_on_mesh(columns, cuts[i][0], cuts[i][1]));
    for (size_t i = 0; i < G_N_ELEMENTS(cuts); i++) {
        Layout next = layouts[(i + 1) % G_N_ELEMENTS(cuts)];
        Handle written = put(numbered(shape), layouts[i]);
        Handle read;
        ASSERT_OK(workers_write_npy(workers, written, shape, path, &error), error);
        ASSERT_OK(workers_read_npy(workers, path, numbered(shape)->type, next, &read, &error),
                  error);
        ASSERT_OK(workers_relayout(workers, written, next, &error), error);
        assert_holds(read, numbered(shape));
        assert_holds(written, numbered_part(shape, leading_half(shape)));
        workers_drop(workers, read);
        workers_drop(workers, written);
    }
}
END_TEST

START_TEST(bad_requests_are_refused_and_the_workers_carry_on) {
    Tensor *tensor = numbered(DIMS(4, 3));
    Handle handle = put(tensor, layout_split(0, 1));
    Handle other;
    ASSERT_FAILS(workers_put(workers, tensor, layout_split(2, 1), &other, &error), error,
                 "int32[4,3] cannot be stored as split(2)");
    ASSERT_FAILS(workers_relayout(workers, handle, layout_partial(COMBINE_SUM), &error), error,
                 "partial(sum)");
    ASSERT_FAILS(workers_get(workers, handle, DIMS(5, 3), arena, &error), error, "[5,3]");
    g_autofree char *missing = g_strconcat(path, "/missing.npy", NULL);
    ASSERT_FAILS(workers_write_npy(workers, handle, DIMS(4, 3), missing, &error), error, missing);
    ASSERT_FAILS(workers_read_npy(workers, missing, tensor->type, replicated, &other, &error),
                 error, missing);
    ASSERT_OK(npy_create(path, (Type){DTYPE_I32, DIMS(3, 4)}, &error), error);
    ASSERT_FAILS(workers_read_npy(workers, path, tensor->type, replicated, &other, &error), error,
                 "[3,4]");
    assert_holds(handle, tensor);
    workers_drop(workers, handle);
    workers_drop(workers, handle);
    ASSERT_FAILS(workers_get(workers, handle, DIMS(4, 3), arena, &error), error, "no tensor");
}
END_TEST

START_TEST(the_memory_limit_counts_shards) {
    int count = workers_shape(workers).workers;
    Tensor *tensor = numbered(DIMS(6, 256 << 10)); // 6 MiB
    Handle first = put(tensor, replicated);
    Handle second;
    ASSERT_FAILS(workers_put(workers, tensor, replicated, &second, &error), error, "need 12.0");
    ck_assert_int_eq(error.code, ERROR_EXHAUSTED);
    ck_assert_int_eq(workers_put(workers, tensor, layout_split(0, 1), &second, &error), count >= 3);
    if (count >= 3)
        workers_drop(workers, second);
    workers_drop(workers, first);
    workers_drop(workers, put(tensor, replicated));
}
END_TEST

// Adds x to a variable, unless an element of x is negative, and sums the result's columns.
static const char accumulate_text[] = "program\n"
                                      "%x = input feed \"x\" : int32[6,2]\n"
                                      "%total = input variable \"total\" : int32[6,2]\n"
                                      "%size = abs %x\n"
                                      "%fine = equal %x %size\n"
                                      "%checked = check %fine %x text=\"{} is negative\"\n"
                                      "%next = add %total %checked\n"
                                      "%sums = reduce %next combiner=sum axes=[0]\n"
                                      "output fetch \"sums\" %sums\n"
                                      "output variable \"total\" %next\n";

typedef struct {
    Handle program;
    Handle inputs[2];
    Handle outputs[2];
    Layout layout_of_x;
} Accumulator;

static Accumulator load_accumulator(void) {
    g_autoptr(Program) program = program_from_text(accumulate_text, &error);
    ASSERT_OK(program != NULL, error);
    ClusterShape shape = workers_shape(workers);
    Target target = {shape.workers, shape.threads, shape.window_bytes, .split = SPLIT_ALWAYS};
    ASSERT_OK(compile_program(program, &target, NULL, &error), error);
    Accumulator accumulator = {.layout_of_x = program->main->parameters.at[0]->layout};
    ASSERT_OK(workers_load(workers, program, &accumulator.program, &error), error);
    for (int i = 0; i < 2; i++)
        accumulator.inputs[i] = put(numbered(DIMS(6, 2)), program->main->parameters.at[i]->layout);
    return accumulator;
}

static bool step(Accumulator *accumulator) {
    return workers_run(workers, accumulator->program, accumulator->inputs, accumulator->outputs,
                       &error);
}

// The columns of the numbered tensor sum to 30 and 36.
static void assert_steps(const Accumulator *accumulator, int64_t steps) {
    const Tensor *sums = get(accumulator->outputs[0], DIMS(2));
    ck_assert_int_eq(tensor_get_integer(sums, 0), 30 * (steps + 1));
    ck_assert_int_eq(tensor_get_integer(sums, 1), 36 * (steps + 1));
}

START_TEST(steady_steps_reuse_their_outputs_and_allocate_nothing) {
    Accumulator accumulator = load_accumulator();
    ASSERT_OK(step(&accumulator), error);
    ck_assert_uint_eq(accumulator.outputs[1], accumulator.inputs[1]);
    assert_steps(&accumulator, 1);
    Handle sums = accumulator.outputs[0];
#ifndef __SANITIZE_ADDRESS__
    allocations = 0;
#endif
    bool ok = true;
    for (int i = 0; i < 100; i++)
        ok = ok && step(&accumulator);
#ifndef __SANITIZE_ADDRESS__
    int counted = allocations;
    ck_assert_int_eq(counted, 0);
#endif
    ASSERT_OK(ok, error);
    ck_assert_uint_eq(accumulator.outputs[0], sums);
    assert_steps(&accumulator, 101);
}
END_TEST

START_TEST(a_large_fetch_is_no_copy_and_outlasts_its_tensor) {
    g_autoptr(Program) program = program_from_text("program\n"
                                                   "%v = input variable \"v\" : int32[300000]\n"
                                                   "%next = add %v %v\n"
                                                   "output variable \"v\" %next\n",
                                                   &error);
    Target target = {workers_shape(workers).workers, 1, .split = SPLIT_NEVER};
    ASSERT_OK(compile_program(program, &target, NULL, &error), error);
    Handle doubling;
    ASSERT_OK(workers_load(workers, program, &doubling, &error), error);
    Dims shape = DIMS(300000);
    Handle v = put(numbered(shape), replicated);

    // Once a fetch has been let go, the tensor is written where it is.
    Arena *brief = arena_create();
    const void *data = workers_get(workers, v, shape, brief, &error)->data;
    arena_free(brief);
    ASSERT_OK(workers_run(workers, doubling, &v, &v, &error), error);
    const Tensor *twice = get(v, shape);
    ck_assert_ptr_eq(twice->data, data);

    ASSERT_OK(workers_run(workers, doubling, &v, &v, &error), error);
    const Tensor *four_times = get(v, shape);
    workers_drop(workers, v);
    workers_drop(workers, doubling);
    for (int64_t i = 0; i < shape.at[0]; i += 997) {
        ck_assert_int_eq(tensor_get_integer(twice, i), 2 * i);
        ck_assert_int_eq(tensor_get_integer(four_times, i), 4 * i);
    }
}
END_TEST

START_TEST(a_failed_step_leaves_nothing_behind) {
    Accumulator accumulator = load_accumulator();
    Handle good = accumulator.inputs[0];
    Tensor *bad = numbered(DIMS(6, 2));
    tensor_set(bad, 11, (Scalar){.integer = -7}); // on the last worker that has any rows
    accumulator.inputs[0] = put(bad, accumulator.layout_of_x);
    ASSERT_FAILS(step(&accumulator), error, "-7 is negative");
    ck_assert_uint_eq(accumulator.outputs[0], 0);
    assert_holds(accumulator.inputs[1], numbered(DIMS(6, 2)));

    accumulator.inputs[0] = put(numbered(DIMS(2, 6)), replicated);
    ASSERT_FAILS(step(&accumulator), error, "input 'x': the program takes int32[6,2]");
    accumulator.inputs[0] = accumulator.inputs[1];
    ASSERT_FAILS(step(&accumulator), error, "input 'x'");
    accumulator.inputs[0] = good;
    ASSERT_OK(step(&accumulator), error);
    assert_steps(&accumulator, 1);

    workers_drop(workers, accumulator.program);
    ASSERT_FAILS(step(&accumulator), error, "no program");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_unchecked_fixture(tests, start, stop);
    tcase_add_loop_test(tests, tensors_come_back_from_every_layout, 0, G_N_ELEMENTS(shapes));
    tcase_add_loop_test(tests, files_are_written_and_read_in_parts, 0, G_N_ELEMENTS(shapes));
    tcase_add_test(tests, tensors_on_a_mesh_come_back);
    tcase_add_test(tests, bad_requests_are_refused_and_the_workers_carry_on);
    tcase_add_test(tests, the_memory_limit_counts_shards);
    tcase_add_test(tests, steady_steps_reuse_their_outputs_and_allocate_nothing);
    tcase_add_test(tests, a_large_fetch_is_no_copy_and_outlasts_its_tensor);
    tcase_add_test(tests, a_failed_step_leaves_nothing_behind);
}
