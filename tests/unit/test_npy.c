// Boxes of .npy files, and conversion. tests/cli has the files that NumPy itself writes.
#include "common/formats/npy.h"
#include "common/formats/npy_header.h"
#include "common/tensor/convert.h"
#include "common/tensor/layout.h"
#include "tests/unit/support/suite.h"

#include <math.h>
#include <sys/wait.h>
#include <unistd.h>

// Runs from one element to many pages, gaps likewise, and more than one sieve or tile.
static const Dims shapes[] = {
    {1, {5}},           {2, {100000, 3}}, {2, {3, 100000}},     {2, {300, 1100}},
    {3, {40, 3, 3000}}, {3, {7, 0, 2}},   {4, {50, 28, 28, 9}},
};

enum {
    WORKERS = 3
};

static char *temporary_path(void) {
    char *path = NULL;
    close(g_file_open_tmp(NULL, &path, NULL));
    return path;
}

// Each element is its own row-major offset.
static Tensor *numbered(Arena *arena, Dims shape) {
    Error error;
    Tensor *tensor = tensor_create(arena, (Type){DTYPE_I32, shape}, &error);
    for (int64_t i = 0; i < tensor_count(tensor); i++)
        ((int32_t *)tensor->data)[i] = (int32_t)i;
    return tensor;
}

START_TEST(processes_write_shards_at_once) {
    g_autoptr(Arena) arena = arena_create();
    g_autofree char *path = temporary_path();
    Error error;
    Tensor *whole = numbered(arena, shapes[_i]);
    View view = view_of_tensor(whole);
    for (int axis = 0; axis < shapes[_i].rank; axis++) {
        ASSERT_OK(npy_create(path, whole->type, &error), error);
        for (int rank = 0; rank < WORKERS; rank++) {
            Box box = layout_box(shapes[_i], layout_split(axis, 1), rank, WORKERS);
            if (fork() == 0)
                _exit(!npy_write_box(path, whole->type, &view, &box, &error));
        }
        for (int status = 0; wait(&status) > 0;)
            ck_assert_int_eq(status, 0);
        NpyHeader header;
        ASSERT_OK(npy_read_header(path, &header, &error), error);
        ck_assert(type_equal(header.type, whole->type));
        g_autofree char *bytes = NULL;
        ck_assert(g_file_get_contents(path, &bytes, NULL, NULL));
        ck_assert(tensor_equal(&(Tensor){header.type, bytes + header.data_offset}, whole));
    }
    unlink(path);
}
END_TEST

static void check_shard(const char *path, const NpyHeader *header, DType dtype, int axis,
                        int rank) {
    Type type = {dtype, header->type.shape};
    Layout layout = layout_split(axis, 1);
    g_autofree void *data = g_malloc((size_t)layout_bytes(type, layout, WORKERS) + 1);
    View view = layout_view(type, layout, rank, WORKERS, data);
    Box box = layout_box(type.shape, layout, rank, WORKERS);
    Error error;
    ASSERT_OK(npy_read_box(path, header, &view, &box, &error), error);
    Dims shape = box_shape(&box);
    Dims position = dims_filled(shape.rank, 0);
    int64_t wrong = 0;
    for (int64_t left = dims_product(shape); left > 0; left--, dims_advance(&position, &shape)) {
        Dims index = position;
        index.at[axis] += box.at[axis].start;
        int64_t offset = 0;
        for (int i = 0; i < shape.rank; i++) {
            int next = header->fortran ? shape.rank - 1 - i : i;
            offset = offset * type.shape.at[next] + index.at[next];
        }
        wrong += scalar_load(dtype, view_element(&view, &index)).integer != offset;
    }
    ck_assert_int_eq(wrong, 0);
}

START_TEST(shards_are_read_in_either_order) {
    g_autoptr(Arena) arena = arena_create();
    g_autofree char *path = temporary_path();
    Tensor *whole = numbered(arena, shapes[_i]);
    ck_assert(g_file_set_contents(path, whole->data, type_bytes(whole->type), NULL));
    for (int axis = 0; axis < shapes[_i].rank; axis++)
        for (int rank = 0; rank < WORKERS; rank++) {
            check_shard(path, &(NpyHeader){whole->type}, DTYPE_I32, axis, rank);
            check_shard(path, &(NpyHeader){whole->type}, DTYPE_I64, axis, rank);
            check_shard(path, &(NpyHeader){whole->type, .fortran = true}, DTYPE_I32, axis, rank);
        }
    unlink(path);
}
END_TEST

START_TEST(no_damage_to_a_header_gives_an_invalid_type) {
    g_autoptr(GString) good = npy_format_header((Type){DTYPE_F32, DIMS(2, 3)});
    NpyHeader header;
    Error error;
    for (size_t length = 1; length < good->len; length++) {
        g_autofree char *cut = g_memdup2(good->str, length);
        ASSERT_FAILS(npy_parse_header(cut, length, &header, &error), error, "truncated");
    }
    for (size_t at = 0; at < good->len; at++)
        for (int byte = 0; byte < 256; byte++) {
            g_autofree char *bad = g_memdup2(good->str, good->len);
            bad[at] = (char)byte;
            if (npy_parse_header(bad, good->len, &header, &error))
                ASSERT_OK(type_check(header.type, &error), error);
        }
}
END_TEST

START_TEST(conversion_refuses_to_change_a_value) {
    Error error;
    double out[2];
#define REFUSED(to, from, T, value, text)                                                          \
    ASSERT_FAILS(convert_elements(to, out, from, &(T){value}, 1, &error), error, text)
    REFUSED(DTYPE_F32, DTYPE_F64, double, 1e39, "float32 cannot hold the float64 value 1e+39");
    REFUSED(DTYPE_I32, DTYPE_I64, int64_t, 2147483648, "2147483648");
    REFUSED(DTYPE_I32, DTYPE_F32, float, 2147483648.0F, "2147483648");
    REFUSED(DTYPE_I32, DTYPE_F64, double, 1.5, "1.5");
    REFUSED(DTYPE_I32, DTYPE_F64, double, NAN, "nan");
    REFUSED(DTYPE_U64, DTYPE_I64, int64_t, -1, "-1");
    REFUSED(DTYPE_F32, DTYPE_I32, int32_t, 16777217, "16777217");
    REFUSED(DTYPE_F64, DTYPE_U64, uint64_t, UINT64_MAX, "18446744073709551615");
    REFUSED(DTYPE_BOOL, DTYPE_U8, uint8_t, 2, "2");
    REFUSED(DTYPE_F64, DTYPE_C64, double, 0, "complex64");
    float narrow[3];
    double wide[] = {0.1, -INFINITY, NAN};
    ASSERT_OK(convert_elements(DTYPE_F32, narrow, DTYPE_F64, wide, 3, &error), error);
    ck_assert(narrow[0] == 0.1F && narrow[1] == -INFINITY && isnan(narrow[2]));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, processes_write_shards_at_once, 0, G_N_ELEMENTS(shapes));
    tcase_add_loop_test(tests, shards_are_read_in_either_order, 0, G_N_ELEMENTS(shapes));
    tcase_add_test(tests, no_damage_to_a_header_gives_an_invalid_type);
    tcase_add_test(tests, conversion_refuses_to_change_a_value);
}
