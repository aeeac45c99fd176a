// Every rank runs these tests. Verdicts go through cluster_agree, so that all fail together.
#include "tests/unit/support/suite.h"
#include "worker/collectives/exchange.h"

#include <stdlib.h>

enum {
    CHUNK_BYTES = 1000, // small, and a multiple of no element
    WINDOW_BYTES = 4 << 20,
    UNTOUCHED = 0x5a,
};

typedef enum {
    PRIVATE,
    SOURCE_IN_WINDOW,
    TARGET_IN_WINDOW,
    BOTH_IN_WINDOW,
    IN_PLACE,
    IN_PLACE_IN_WINDOW,
    PLACEMENT_COUNT,
} Placement;

static Cluster *cluster;
static int rank;
static int workers;
static int64_t window_used;

static void start(void) {
    const char *ranks_per_host = g_getenv("TEST_RANKS_PER_HOST");
    ClusterOptions options = {
        .timeout_seconds = 30,
        .chunk_bytes = CHUNK_BYTES,
        .ranks_per_host = ranks_per_host ? (int)strtol(ranks_per_host, NULL, 10) : 0,
    };
    Error error;
    cluster = cluster_start(&options, &error);
    ASSERT_OK(cluster != NULL, error);
    rank = cluster_rank(cluster);
    workers = cluster_size(cluster);
    cluster_set_busy(cluster, true);
}

static void stop(void) {
    cluster_stop(cluster);
}

#define ASSERT_ON_ALL(ok, error) ASSERT_OK(cluster_agree(cluster, (ok), NULL, &(error)), error)

// What a worker contributes at an offset: -2 to 2, so that arithmetic on it is exact in any order.
static int64_t contribution(int worker, int64_t offset) {
    return (int64_t)((((uint64_t)offset * 31 + (uint64_t)worker + 1) * 0x9e3779b97f4a7c15) >> 40) %
               5 -
           2;
}

static Scalar scalar_of(DType dtype, int64_t value) {
    return scalar_convert(DTYPE_I64, dtype, (Scalar){.integer = value});
}

// The workers whose contributions are combined with this one's.
typedef struct {
    int self;
    int size;
} Line;

static Line line_of(Layout partial) {
    return (Line){mesh_position(partial.columns, partial.partial[1], rank),
                  mesh_extent(partial.columns, partial.partial[1], workers)};
}

static double combined(Combiner combiner, int count, DType dtype, int64_t offset) {
    double result = 0;
    for (int worker = 0; worker < count; worker++) {
        double x =
            scalar_convert(dtype, DTYPE_F64, scalar_of(dtype, contribution(worker, offset))).real;
        const double next[COMBINER_COUNT] = {
            [COMBINE_SUM] = result + x,
            [COMBINE_PRODUCT] = result * x,
            [COMBINE_MAX] = MAX(result, x),
            [COMBINE_MIN] = MIN(result, x),
        };
        result = worker == 0 ? x : next[combiner];
    }
    return result;
}

// Keys fall along each list, and often tie between workers.
static Ranked candidate(int worker, int64_t list, int64_t position) {
    return (Ranked){contribution(worker, list) - 2 * position, position * workers + worker, worker};
}

static int compare_ranked(const void *a, const void *b) {
    return ranked_before(a, b) ? -1 : 1;
}

static void fill_top_k(Line line, Tensor *mine, Tensor *expected) {
    int64_t k = mine->type.shape.at[mine->type.shape.rank - 2];
    g_autoptr(Arena) arena = arena_create();
    Ranked *all = ARENA_ARRAY(arena, Ranked, k * line.size);
    for (int64_t list = 0; list * k * RANKED_FIELDS < tensor_count(mine); list++) {
        for (int64_t i = 0; i < k * line.size; i++)
            all[i] = candidate((int)(i / k), list, i % k);
        memcpy((Ranked *)mine->data + list * k, all + line.self * k, (size_t)k * sizeof *all);
        qsort(all, (size_t)(k * line.size), sizeof *all, compare_ranked);
        memcpy((Ranked *)expected->data + list * k, all, (size_t)k * sizeof *all);
    }
}

static void fill(const Transfer *transfer, Tensor *mine, Tensor *expected) {
    DType dtype = transfer->type.dtype;
    Combiner combiner = transfer->from.combiner;
    Line line = line_of(transfer->from);
    if (combiner == COMBINE_TOP_K) {
        fill_top_k(line, mine, expected);
        return;
    }
    for (int64_t i = 0; i < tensor_count(mine); i++) {
        if (combiner == COMBINE_NONE) {
            tensor_set(mine, i, scalar_of(dtype, i));
            tensor_set(expected, i, scalar_of(dtype, i));
            continue;
        }
        tensor_set(mine, i, scalar_of(dtype, contribution(line.self, i)));
        tensor_set(expected, i,
                   scalar_convert(DTYPE_F64, dtype,
                                  (Scalar){.real = combined(combiner, line.size, dtype, i)}));
    }
}

// Private buffers have their exact length, so that the sanitizer sees an overrun.
static void *buffer_for(Type type, Layout layout, bool in_window, Arena *arena) {
    int64_t bytes = layout_bytes(type, layout, workers);
    char *data;
    if (in_window && cluster_window(cluster)) {
        data = (char *)cluster_window(cluster) + window_used;
        window_used += (bytes / 64 + 1) * 64;
        g_assert(window_used <= WINDOW_BYTES);
    } else {
        data = g_malloc((size_t)MAX(bytes, 1));
        arena_adopt(arena, data, g_free);
    }
    return memset(data, UNTOUCHED, (size_t)bytes);
}

static void *shard_of(const Tensor *whole, Layout layout, bool in_window, Arena *arena) {
    void *data = buffer_for(whole->type, layout, in_window, arena);
    View to = layout_view(whole->type, layout, rank, workers, data);
    View from = view_of_tensor(whole);
    Box box = layout_box(whole->type.shape, layout, rank, workers);
    view_copy(&to, &from, &box);
    return data;
}

typedef struct {
    Transfer transfer;
    Placement placement;
    void *source;
    void *target;
    void *expected; // with the unused end of the shard untouched
} Trial;

static Trial prepare(Transfer transfer, Placement placement, Arena *arena) {
    Error error;
    Tensor *mine = tensor_create(arena, transfer.type, &error);
    Tensor *expected = tensor_create(arena, transfer.type, &error);
    fill(&transfer, mine, expected);
    bool in_place = placement >= IN_PLACE && transfer.from.kind == LAYOUT_PARTIAL &&
                    layout_equal(transfer.to, layout_for_split(split_for_layout(transfer.from)));
    void *source = shard_of(
        mine, transfer.from,
        placement != PRIVATE && placement != TARGET_IN_WINDOW && placement != IN_PLACE, arena);
    void *target =
        in_place ? source
                 : buffer_for(transfer.type, transfer.to,
                              placement == BOTH_IN_WINDOW || placement == TARGET_IN_WINDOW, arena);
    return (Trial){transfer, placement, source, target,
                   shard_of(expected, transfer.to, false, arena)};
}

static void check_trial(const Trial *trial) {
    const Transfer *transfer = &trial->transfer;
    size_t bytes = (size_t)layout_bytes(transfer->type, transfer->to, workers);
    Error error;
    g_autofree char *got = memcpy(g_malloc(bytes + 1), trial->target, bytes);
    if (transfer->from.kind == LAYOUT_PARTIAL && transfer->from.columns > 0) {
        // A row or a column combines the unused ends of its shards too.
        View to = layout_view(transfer->type, transfer->to, rank, workers, got);
        View from = layout_view(transfer->type, transfer->to, rank, workers, trial->target);
        Box box = layout_box(transfer->type.shape, transfer->to, rank, workers);
        memset(got, UNTOUCHED, bytes);
        view_copy(&to, &from, &box);
    }
    bool ok = memcmp(got, trial->expected, bytes) == 0 ||
              FAIL(&error, ERROR_INTERNAL, "rank %d: %s from %s to %s, placement %d", rank,
                   type_text(transfer->type).text, layout_text(transfer->from).text,
                   layout_text(transfer->to).text, trial->placement);
    ASSERT_ON_ALL(ok, error);
}

static Exchange *create(const Transfer *transfers, int count) {
    Error error;
    Exchange *exchange = exchange_create(cluster, transfers, count, &error);
    ASSERT_ON_ALL(exchange != NULL, error);
    return exchange;
}

// One exchange serves every placement.
static void try_transfer(Transfer transfer) {
    Exchange *exchange = create(&transfer, 1);
    Placement end = transfer.from.kind == LAYOUT_PARTIAL ? PLACEMENT_COUNT : IN_PLACE;
    for (Placement placement = PRIVATE; placement < end; placement++) {
        g_autoptr(Arena) arena = arena_create();
        window_used = 0;
        Trial trial = prepare(transfer, placement, arena);
        exchange_start(exchange, &trial.source, &trial.target);
        exchange_finish(exchange);
        check_trial(&trial);
    }
    exchange_free(exchange);
}

static void try_every_target(Type type, Layout from) {
    try_transfer((Transfer){type, from});
    for (int axis = 0; axis < type.shape.rank; axis++)
        try_transfer((Transfer){type, from, layout_split(axis, axis == 1 ? 4 : 1)});
}

START_TEST(the_window_is_there_unless_turned_off) {
    bool wanted = workers > 1 && !g_getenv("SHOAL_WINDOW");
    Error error;
    ck_assert_int_eq(cluster_window(cluster) != NULL, wanted);
    ck_assert_int_eq((uintptr_t)cluster_window(cluster) % 64, 0);
    ck_assert_int_eq(cluster_minimum(cluster, cluster_window_bytes(cluster)),
                     cluster_window_bytes(cluster));
    ASSERT_ON_ALL(cluster_reserve_window(cluster, wanted ? WINDOW_BYTES : 0, &error), error);
    ASSERT_FAILS(cluster_reserve_window(cluster, cluster_window_bytes(cluster) + 1, &error), error,
                 "larger shared-memory window");
}
END_TEST

START_TEST(sums_reach_every_layout) {
    const Dims shapes[] = {NO_DIMS,       DIMS(1),      DIMS(5),        DIMS(0, 3),
                           DIMS(4, 0),    DIMS(2049),   DIMS(3, 5, 17), DIMS(1, 90, 31),
                           DIMS(2, 3001), DIMS(41, 97), DIMS(7, 11, 45)};
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++)
        try_every_target((Type){DTYPE_F32, shapes[i]}, layout_partial(COMBINE_SUM));
}
END_TEST

START_TEST(every_combiner_works_on_every_kind_of_element) {
    const DType dtypes[] = {DTYPE_I16, DTYPE_I32, DTYPE_I64, DTYPE_F32, DTYPE_F64};
    for (Combiner combiner = COMBINE_SUM; combiner <= COMBINE_MIN; combiner++) {
        Layout partial = layout_partial(combiner);
        for (size_t i = 0; i < G_N_ELEMENTS(dtypes); i++) {
            try_transfer((Transfer){{dtypes[i], DIMS(7)}, partial});
            try_transfer((Transfer){{dtypes[i], DIMS(4099)}, partial});
        }
    }
    try_every_target((Type){DTYPE_BOOL, DIMS(3, 3000)}, layout_partial(COMBINE_MAX));
    try_every_target((Type){DTYPE_U8, DIMS(9001)}, layout_partial(COMBINE_MIN));
}
END_TEST

START_TEST(top_k_lists_are_merged) {
    const Dims shapes[] = {DIMS(1, 3),        DIMS(2, 4, 3),   DIMS(700, 1, 3),
                           DIMS(9, 11, 5, 3), DIMS(2, 500, 3), DIMS(4, 0, 3)};
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++)
        try_every_target((Type){DTYPE_I64, shapes[i]}, layout_partial(COMBINE_TOP_K));
}
END_TEST

START_TEST(splits_reach_every_layout) {
    const Type types[] = {{DTYPE_I32, DIMS(5)},       {DTYPE_I32, DIMS(5, 10)},
                          {DTYPE_I16, DIMS(0, 4)},    {DTYPE_F64, DIMS(13, 1, 29)},
                          {DTYPE_U8, DIMS(3, 9, 25)}, {DTYPE_F32, DIMS(67, 130)}};
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
        for (int axis = 0; axis < types[i].shape.rank; axis++)
            for (int64_t granule = 1; granule <= 3; granule += 2)
                try_every_target(types[i], layout_split(axis, granule));
}
END_TEST

START_TEST(halos_of_any_width_arrive) {
    const Halo halos[] = {
        {23, -1, 1, 1}, {23, -9, 17, 1}, {23, -30, 0, 1}, {19, 3, 4, 1}, {47, -2, 3, 2}};
    for (size_t i = 0; i < G_N_ELEMENTS(halos); i++) {
        for (int axis = 0; axis < 2; axis++) {
            Layout to = layout_for_split((Split){.over = {{axis, 1, halos[i]}}});
            Type type = {DTYPE_I32, DIMS(23, 23, 5)};
            try_transfer((Transfer){type, layout_split(axis, 1), to});
            try_transfer((Transfer){type, layout_partial(COMBINE_SUM), to});
        }
    }
}
END_TEST

// Each of the two mesh axes cuts one of the tensor's first two, or nothing.
static Split numbered_split(int columns, int number) {
    const Cut cuts[] = {{0}, {0, 1}, {1, 3}};
    return split_on_mesh(columns, cuts[number / 3], cuts[number % 3]);
}

enum {
    SPLITS = 9
};

START_TEST(meshes_reach_each_other) {
    Type type = {DTYPE_I16, DIMS(5, 11, 2)};
    for (int columns = 2; columns < workers; columns++) {
        for (int to = 0; workers % columns == 0 && to < SPLITS; to++) {
            Layout target = layout_for_split(numbered_split(columns, to));
            try_transfer((Transfer){type, layout_partial(COMBINE_SUM), target});
            try_transfer((Transfer){type, layout_pinned(1), target});
            for (int from = 1; from < SPLITS; from++)
                try_transfer((Transfer){
                    type, layout_for_split(numbered_split(from % 2 ? columns : 2, from)), target});
        }
    }
}
END_TEST

// Over the other mesh axis it is split or replicated, and stays so.
static void try_partial_over(int columns, int mesh_axis, Type type, Combiner combiner) {
    for (int number = 0; number < SPLITS; number++) {
        Split to = numbered_split(columns, number);
        Split from = {columns};
        from.over[!mesh_axis] = to.over[!mesh_axis];
        if (to.columns > 0 || !is_split(to))
            try_transfer((Transfer){type, layout_on_mesh(from, 1U << mesh_axis, combiner),
                                    layout_for_split(to)});
    }
}

START_TEST(rows_and_columns_combine_apart) {
    for (int columns = 2; columns < workers; columns++) {
        for (int mesh_axis = 0; workers % columns == 0 && mesh_axis < MESH_AXES; mesh_axis++) {
            try_partial_over(columns, mesh_axis, (Type){DTYPE_F32, DIMS(2, 4)}, COMBINE_SUM);
            try_partial_over(columns, mesh_axis, (Type){DTYPE_I32, DIMS(41, 97)}, COMBINE_MAX);
            try_partial_over(columns, mesh_axis, (Type){DTYPE_I64, DIMS(5, 7, 4, 3)},
                             COMBINE_TOP_K);
        }
    }
}
END_TEST

enum {
    LARGE = 3,
    LARGE_ELEMENTS = 100000,
};

// Nothing here calls MPI between the start and the check, as in a long kernel.
START_TEST(large_transfers_go_on_meanwhile) {
    g_autoptr(Arena) arena = arena_create();
    Transfer transfer = {{DTYPE_F32, DIMS(LARGE_ELEMENTS)}, layout_partial(COMBINE_SUM)};
    Trial trial = prepare(transfer, PRIVATE, arena);
    Exchange *exchange = create(&transfer, 1);
    exchange_start(exchange, &trial.source, &trial.target);
    bool arrived = false;
    for (int naps = 0; !arrived && naps < 2000; naps++) {
        g_usleep(10000);
        arrived = memcmp(trial.target, trial.expected, (size_t)type_bytes(transfer.type)) == 0;
    }
    exchange_finish(exchange);
    exchange_free(exchange);
    ck_assert_int_eq(cluster_minimum(cluster, arrived), true);
}
END_TEST

START_TEST(large_transfers_share_their_scratch) {
    Transfer transfer = {{DTYPE_F32, DIMS(8 << 20)}, layout_partial(COMBINE_SUM)};
    int64_t before = cluster_buffer_bytes(cluster);
    Exchange *exchanges[LARGE];
    for (int i = 0; i < LARGE; i++)
        exchanges[i] = create(&transfer, 1);
    ck_assert_int_le(cluster_buffer_bytes(cluster) - before, type_bytes(transfer.type));
    for (int i = 0; i < LARGE; i++)
        exchange_free(exchanges[i]);
    ck_assert_int_eq(cluster_buffer_bytes(cluster), before);
}
END_TEST

static Transfer mixed_transfer(int i) {
    const Transfer transfers[] = {
        {{DTYPE_F32, NO_DIMS}, layout_partial(COMBINE_SUM)},
        {{DTYPE_BOOL, DIMS(3)}, layout_partial(COMBINE_MIN)},
        {{DTYPE_I64, DIMS(2, 4, 3)}, layout_partial(COMBINE_TOP_K)},
        {{DTYPE_F64, DIMS(0)}, layout_partial(COMBINE_SUM)},
        {{DTYPE_F64, DIMS(700)}, layout_partial(COMBINE_MAX)},
        {{DTYPE_I32, DIMS(900)}, layout_partial(COMBINE_PRODUCT)},
        {{DTYPE_F32, DIMS(5000)}, layout_partial(COMBINE_SUM)},
        {{DTYPE_F32, DIMS(3, 1111)}, layout_partial(COMBINE_SUM)},
        {{DTYPE_F32, DIMS(20001)}, layout_partial(COMBINE_SUM)},
        {{DTYPE_F64, DIMS(9001)}, layout_partial(COMBINE_SUM)},
        {{DTYPE_I32, DIMS(40, 50)}, layout_split(0, 1), layout_split(1, 1)},
    };
    return transfers[i % G_N_ELEMENTS(transfers)];
}

enum {
    MIXED = 22
};

START_TEST(transfers_travel_together) {
    g_autoptr(Arena) arena = arena_create();
    Transfer transfers[MIXED];
    Trial trials[MIXED];
    void *sources[MIXED];
    void *targets[MIXED];
    window_used = 0;
    for (int i = 0; i < MIXED; i++) {
        transfers[i] = mixed_transfer(i);
        trials[i] = prepare(transfers[i], i % PLACEMENT_COUNT, arena);
        sources[i] = trials[i].source;
        targets[i] = trials[i].target;
    }
    Exchange *exchange = create(transfers, MIXED);
    exchange_start(exchange, sources, targets);
    exchange_finish(exchange);
    for (int i = 0; i < MIXED; i++)
        check_trial(&trials[i]);
    exchange_free(exchange);
}
END_TEST

START_TEST(exchanges_overlap_and_finish_in_another_order) {
    g_autoptr(Arena) arena = arena_create();
    int64_t buffers_before = cluster_buffer_bytes(cluster);
    Exchange *exchanges[MIXED];
    Trial trials[MIXED];
    window_used = 0;
    for (int i = 0; i < MIXED; i++) {
        trials[i] = prepare(mixed_transfer(i), i % PLACEMENT_COUNT, arena);
        exchanges[i] = create(&trials[i].transfer, 1);
        exchange_start(exchanges[i], &trials[i].source, &trials[i].target);
    }
    for (int i = MIXED - 1; i >= 0; i--) {
        exchange_finish(exchanges[i]);
        check_trial(&trials[i]);
        exchange_free(exchanges[i]);
    }
    ck_assert_int_eq(cluster_buffer_bytes(cluster), buffers_before);
}
END_TEST

// Sums whose rounding depends on the order, with the ranks arriving in a new order each time.
START_TEST(bits_are_the_same_on_all_ranks_and_in_every_run) {
    g_autoptr(Arena) arena = arena_create();
    Transfer transfer = {{DTYPE_F32, DIMS(_i % 2 ? 6000 : 60)}, layout_partial(COMBINE_SUM)};
    int64_t bytes = type_bytes(transfer.type);
    window_used = 0;
    float *source = buffer_for(transfer.type, transfer.from, _i / 2, arena);
    void *target = buffer_for(transfer.type, transfer.to, false, arena);
    void *first = buffer_for(transfer.type, transfer.to, false, arena);
    Exchange *exchange = create(&transfer, 1);
    for (int run = 0; run < 4; run++) {
        for (int64_t i = 0; i < transfer.type.shape.at[0]; i++)
            source[i] = (float)contribution(rank, i) * 1e7F + 1.0F / (float)(i + rank + 3);
        g_usleep((gulong)((rank * 3 + run) % workers) * 200);
        exchange_start(exchange, (void *[]){source}, &target);
        exchange_finish(exchange);
        if (run == 0)
            cluster_broadcast(cluster, memcpy(first, target, (size_t)bytes), bytes);
        Error error;
        ASSERT_ON_ALL(memcmp(first, target, (size_t)bytes) == 0 ||
                          FAIL(&error, ERROR_INTERNAL, "rank %d differs in run %d", rank, run),
                      error);
    }
    exchange_free(exchange);
}
END_TEST

START_TEST(all_get_the_lowest_failure_and_the_masters_choice) {
    for (int lowest = 0; lowest <= workers; lowest++) {
        Error error;
        int64_t choice = rank == 0 ? INT64_MAX - lowest : -rank;
        bool ok = rank < lowest || FAIL(&error, ERROR_INVALID + rank, "fault of rank %d", rank);
        ck_assert_int_eq(cluster_agree(cluster, ok, &choice, &error), lowest == workers);
        ck_assert_int_eq(choice, INT64_MAX - lowest);
        if (lowest == workers)
            continue;
        g_autofree char *expected = g_strdup_printf("fault of rank %d", lowest);
        ck_assert_str_eq(error.message, expected);
        ck_assert_int_eq(error.code, ERROR_INVALID + lowest);
    }
}
END_TEST

START_TEST(agreements_in_quick_succession_stay_apart) {
    bool ok = true;
    for (int64_t round = 0; round < 300; round++)
        ok &= cluster_minimum(cluster, round * 10 + (rank + round) % workers) == round * 10;
    ck_assert(ok);
}
END_TEST

START_TEST(broadcasts_of_any_length_arrive) {
    const int64_t lengths[] = {0, 1, 8191, 8192, 8193, 50000};
    for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++) {
        g_autofree uint8_t *data = g_malloc0((size_t)lengths[i] + 1);
        for (int64_t at = 0; at < lengths[i] && rank == 0; at++)
            data[at] = (uint8_t)(at % 251 + 1);
        cluster_broadcast(cluster, data, lengths[i]);
        bool ok = data[lengths[i]] == 0;
        for (int64_t at = 0; at < lengths[i]; at++)
            ok &= data[at] == at % 251 + 1;
        ck_assert_int_eq(cluster_minimum(cluster, ok), true);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_unchecked_fixture(tests, start, stop);
    tcase_add_test(tests, the_window_is_there_unless_turned_off);
    tcase_add_test(tests, sums_reach_every_layout);
    tcase_add_test(tests, every_combiner_works_on_every_kind_of_element);
    tcase_add_test(tests, top_k_lists_are_merged);
    tcase_add_test(tests, splits_reach_every_layout);
    tcase_add_test(tests, halos_of_any_width_arrive);
    tcase_add_test(tests, meshes_reach_each_other);
    tcase_add_test(tests, rows_and_columns_combine_apart);
    tcase_add_test(tests, large_transfers_go_on_meanwhile);
    tcase_add_test(tests, large_transfers_share_their_scratch);
    tcase_add_test(tests, transfers_travel_together);
    tcase_add_test(tests, exchanges_overlap_and_finish_in_another_order);
    tcase_add_loop_test(tests, bits_are_the_same_on_all_ranks_and_in_every_run, 0, 4);
    tcase_add_test(tests, all_get_the_lowest_failure_and_the_masters_choice);
    tcase_add_test(tests, agreements_in_quick_succession_stay_apart);
    tcase_add_test(tests, broadcasts_of_any_length_arrive);
}
