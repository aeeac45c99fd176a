#include "tests/unit/support/suite.h"
#include "worker/cpu/cores.h"
#include "worker/cpu/pool.h"

#include <float.h>
#include <ftw.h>
#include <glib.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

enum {
    MOST_THREADS = 9,
    MOST_TASKS = 1000,
};

static const int thread_counts[] = {1, 2, 3, MOST_THREADS};

static Pool *create(int threads) {
    Error error;
    Pool *pool = pool_create(threads, 0, 1, &error);
    ASSERT_OK(pool != NULL, error);
    return pool;
}

typedef struct {
    int runs[MOST_TASKS]; // not atomic: pool_run must publish them
    atomic_int on_thread[MOST_THREADS];
    atomic_bool overlapped;
} Tally;

static void count_task(void *context, int64_t task, int thread) {
    Tally *tally = context;
    if (atomic_fetch_add(&tally->on_thread[thread], 1) != 0)
        tally->overlapped = true;
    tally->runs[task]++;
    atomic_fetch_sub(&tally->on_thread[thread], 1);
}

START_TEST(each_task_runs_once) {
    Pool *pool = create(thread_counts[_i]);
    ck_assert_int_eq(pool_threads(pool), thread_counts[_i]);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    bool right = true;
    for (int round = 0; round < 5000; round++) {
        Tally tally = {0};
        int count = g_rand_int_range(random, 0, round % 2 ? 12 : MOST_TASKS);
        pool_run(pool, count, count_task, &tally);
        for (int i = 0; i < MOST_TASKS; i++)
            right &= tally.runs[i] == (i < count) && !tally.overlapped;
        if (round % 500 == 0)
            g_usleep(1000); // the helpers fall asleep
    }
    ck_assert(right);
    pool_free(pool);
}
END_TEST

typedef struct {
    atomic_int arrived;
    int threads;
    int64_t first_task[MOST_THREADS];
    bool started[MOST_THREADS];
    bool flushes[MOST_THREADS];
    cpu_set_t cpus[MOST_THREADS];
} Roll;

static bool flushes_subnormals(void) {
    volatile float least = FLT_MIN;
    return least / 2 == 0;
}

// Each thread stays in its first task until all have one.
static void answer_roll(void *context, int64_t task, int thread) {
    Roll *roll = context;
    if (roll->started[thread])
        return;
    roll->started[thread] = true;
    roll->first_task[thread] = task;
    roll->flushes[thread] = flushes_subnormals();
    sched_getaffinity(0, sizeof(cpu_set_t), &roll->cpus[thread]);
    roll->arrived++;
    while (roll->arrived < roll->threads)
        g_usleep(100);
}

START_TEST(each_thread_begins_with_its_own_range) {
    Roll roll = {.threads = thread_counts[_i]};
    Pool *pool = create(roll.threads);
    pool_run(pool, roll.threads * 10, answer_roll, &roll);
    for (int thread = 0; thread < roll.threads; thread++) {
        ck_assert_int_eq(roll.first_task[thread], thread * 10);
        ck_assert(roll.flushes[thread]);
    }
    ck_assert(!flushes_subnormals());
    pool_free(pool);
}
END_TEST

static void wait_for_the_rest(void *context, int64_t task, G_GNUC_UNUSED int thread) {
    atomic_int *done = context;
    while (task == 0 && *done < MOST_TASKS - 1)
        g_usleep(100);
    (*done)++;
}

START_TEST(others_take_over_from_a_slow_thread) {
    Pool *pool = create(2);
    atomic_int done = 0;
    pool_run(pool, MOST_TASKS, wait_for_the_rest, &done);
    ck_assert_int_eq(done, MOST_TASKS);
    pool_free(pool);
}
END_TEST

START_TEST(an_idle_pool_sleeps) {
    Pool *pool = create(2);
    Roll roll = {.threads = 2};
    pool_run(pool, 2, answer_roll, &roll);
    clock_t before = clock();
    g_usleep(200000);
    ck_assert_int_lt(clock() - before, CLOCKS_PER_SEC / 100);
    pool_free(pool);
}
END_TEST

START_TEST(threads_are_pinned_within_the_mask_until_the_pool_is_freed) {
    Cores cores;
    cores_discover(&cores);
    Roll roll = {.threads = MIN(cores_usable(&cores), MOST_THREADS)};
    Pool *pool = create(roll.threads);
    pool_run(pool, roll.threads, answer_roll, &roll);
    for (int thread = 0; thread < roll.threads; thread++) {
        cpu_set_t share = cores_share(&cores, thread, roll.threads);
        ck_assert(CPU_EQUAL(&roll.cpus[thread], &share));
    }
    pool_free(pool);
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    ck_assert(CPU_EQUAL(&cpus, &cores.allowed));

    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    ck_assert_int_eq(sched_setaffinity(0, sizeof cpus, &cpus), 0);
    ck_assert_int_eq(pool_default_threads(1), 1);
    ck_assert_int_eq(pool_default_threads(5), 1);
}
END_TEST

START_TEST(too_many_threads_are_refused) {
    Error error;
    ASSERT_FAILS(pool_create(100000, 0, 1, &error), error, "not 100000");
}
END_TEST

static void put_file(const char *root, const char *name, const char *text) {
    g_autofree char *path = g_build_filename(root, name, NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    ck_assert_int_eq(g_mkdir_with_parents(folder, 0700), 0);
    ck_assert(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

static int remove_path(const char *path, G_GNUC_UNUSED const struct stat *status,
                       G_GNUC_UNUSED int kind, G_GNUC_UNUSED struct FTW *place) {
    return remove(path);
}

// Two sockets of two cores. Even CPUs are on socket 0, and CPUs i and i + 4 share a core.
// `files` has further names and contents, and ends with NULL.
static Cores describe_machine(unsigned mask, const char *const *files) {
    g_autofree char *root = g_dir_make_tmp("cores-XXXXXX", NULL);
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    for (int cpu = 0; cpu < 8; cpu++) {
        g_autofree char *folder =
            g_strdup_printf("%s/sys/devices/system/cpu/cpu%d/topology", root, cpu);
        g_autofree char *siblings = g_strdup_printf("%d,%d\n", cpu % 4, cpu % 4 + 4);
        put_file(folder, "physical_package_id", cpu % 2 ? "1\n" : "0\n");
        put_file(folder, "thread_siblings_list", siblings);
        if (mask >> cpu & 1)
            CPU_SET(cpu, &allowed);
    }
    for (; files && *files; files += 2)
        put_file(root, files[0], files[1]);
    Cores cores;
    cores_describe(&cores, &allowed, root);
    nftw(root, remove_path, 1, FTW_DEPTH | FTW_PHYS);
    return cores;
}

static unsigned share_mask(const Cores *cores, int thread, int threads) {
    cpu_set_t share = cores_share(cores, thread, threads);
    unsigned mask = 0;
    for (int cpu = 0; cpu < 8; cpu++)
        mask |= CPU_ISSET(cpu, &share) ? 1U << cpu : 0;
    return mask;
}

START_TEST(shares_are_whole_cores_and_keep_to_sockets) {
    Cores cores = describe_machine(0xff, NULL);
    ck_assert_int_eq(cores_usable(&cores), 4);
    ck_assert_uint_eq(share_mask(&cores, 0, 1), 0xff);
    ck_assert_uint_eq(share_mask(&cores, 0, 2), 0x55);
    ck_assert_uint_eq(share_mask(&cores, 1, 2), 0xaa);
    const unsigned by_core[] = {0x11, 0x44, 0x22, 0x88};
    for (int thread = 0; thread < 8; thread++) {
        ck_assert_uint_eq(share_mask(&cores, thread / 2, 4), by_core[thread / 2]);
        ck_assert_uint_eq(share_mask(&cores, thread, 8), by_core[thread / 2]);
    }
    ck_assert(!cores_are_crowded(&cores, 8));
    ck_assert(cores_are_crowded(&cores, 9));
    ck_assert_uint_eq(share_mask(&cores, 3, 9), 0xff);

    cores = describe_machine(0x31, NULL);
    ck_assert_int_eq(cores_usable(&cores), 2);
    ck_assert_uint_eq(share_mask(&cores, 0, 2), 0x11);
    ck_assert_uint_eq(share_mask(&cores, 1, 2), 0x20);
}
END_TEST

START_TEST(a_quota_limits_the_threads_and_lifts_the_pinning) {
    const char *const versions[][7] = {
        {"proc/self/cgroup", "0::/job/step\n", "sys/fs/cgroup/job/cpu.max", "150000 100000\n",
         "sys/fs/cgroup/job/step/cpu.max", "max 100000\n"},
        {"proc/self/cgroup", "5:memory:/\n3:cpu,cpuacct:/hidden\n",
         "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000\n",
         "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000\n"},
    };
    Cores cores = describe_machine(0xff, versions[_i]);
    ck_assert_int_eq(cores_usable(&cores), 2);
    ck_assert(cores_are_crowded(&cores, 3));
    ck_assert_uint_eq(share_mask(&cores, 0, 2), 0xff);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, each_task_runs_once, 0, G_N_ELEMENTS(thread_counts));
    tcase_add_loop_test(tests, each_thread_begins_with_its_own_range, 0,
                        G_N_ELEMENTS(thread_counts));
    tcase_add_test(tests, others_take_over_from_a_slow_thread);
    tcase_add_test(tests, an_idle_pool_sleeps);
    tcase_add_test(tests, threads_are_pinned_within_the_mask_until_the_pool_is_freed);
    tcase_add_test(tests, too_many_threads_are_refused);
    tcase_add_test(tests, shares_are_whole_cores_and_keep_to_sockets);
    tcase_add_loop_test(tests, a_quota_limits_the_threads_and_lifts_the_pinning, 0, 2);
}
