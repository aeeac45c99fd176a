// CRC32C, whole and from the workers' shards.
#include "common/formats/saved_tensor.h"
#include "tests/unit/support/suite.h"

#include <unistd.h>

static uint32_t masked(uint32_t crc) {
    return (crc >> 15 | crc << 17) + 0xa282ead8;
}

START_TEST(the_standard_values) {
    ck_assert_uint_eq(checksum_of("123456789", 9), masked(0xe3069283));
    ck_assert_uint_eq(checksum_of("", 0), masked(0));
    Remainder zeros = {0};
    remainder_skip_to(&zeros, 32);
    ck_assert_uint_eq(remainder_checksum(zeros), masked(0x8a9136aa)); // RFC 3720, B.4
}
END_TEST

static uint32_t read_all_shards(const SavedTensor *saved, Layout layout, int workers) {
    uint32_t parts = 0;
    for (int rank = 0; rank < workers; rank++) {
        g_autofree void *buffer = g_malloc((size_t)layout_bytes(saved->type, layout, workers));
        View view = layout_view(saved->type, layout, rank, workers, buffer);
        Box shard = layout_box(saved->type.shape, layout, rank, workers);
        uint32_t part = 0;
        Error error;
        ASSERT_OK(saved_tensor_read_shard(saved, &view, &shard, &part, &error), error);
        parts ^= part;
    }
    return parts;
}

START_TEST(shards_of_any_layout_check_the_whole) {
    enum {
        OFFSET = 3,
        BYTES = 5 * 1 * 7 * 6 * 2,
    };
    char contents[OFFSET + BYTES];
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (size_t i = 0; i < sizeof contents; i++)
        contents[i] = (char)g_rand_int(random);
    g_autofree char *path = NULL;
    close(g_file_open_tmp(NULL, &path, NULL));
    SavedTensor saved = {
        "key", path, OFFSET, {DTYPE_I16, DIMS(5, 1, 7, 6)}, checksum_of(contents + OFFSET, BYTES)};
    Error error;
    for (int damaged = 0; damaged < 2; damaged++) {
        ck_assert(g_file_set_contents(path, contents, sizeof contents, NULL));
        for (int axis = 0; axis < saved.type.shape.rank; axis++) {
            for (int workers = 1; workers <= 8; workers++) {
                uint32_t parts =
                    read_all_shards(&saved, layout_split(axis, 1 + workers % 2), workers);
                ck_assert(saved_tensor_verify(&saved, parts, &error) != damaged);
            }
        }
        contents[OFFSET + BYTES / 2] ^= 4;
    }
    unlink(path);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, the_standard_values);
    tcase_add_test(tests, shards_of_any_layout_check_the_whole);
}
