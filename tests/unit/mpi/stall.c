// Scenes for the watchdog, named by the argument. CMakeLists.txt says what each must print.
#include "worker/collectives/cluster.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define TIMEOUT_SECONDS 0.4
#define LONG_MICROSECONDS 1000000

static bool is_last(const Cluster *cluster) {
    return cluster_rank(cluster) == cluster_size(cluster) - 1;
}

// The last worker is alive, but blocks before the fifth collective.
static void block(Cluster *cluster) {
    for (int round = 1; round <= 5; round++) {
        cluster_progress(cluster, round == 5 ? "fifth" : "earlier");
        if (round == 5 && is_last(cluster))
            pause();
        cluster_minimum(cluster, round);
    }
}

// Each worker waits for something that the other will never send.
static void deadlock(Cluster *cluster) {
    static char data[1 << 20];
    if (is_last(cluster))
        cluster_broadcast(cluster, data, sizeof data);
    cluster_minimum(cluster, 0);
}

// A long kernel on one worker, and then a long pause between the master's orders.
static void dawdle(Cluster *cluster) {
    int64_t end = g_get_monotonic_time() + LONG_MICROSECONDS;
    while (is_last(cluster) && g_get_monotonic_time() < end)
        continue;
    cluster_minimum(cluster, 0);
    cluster_set_busy(cluster, false);
    if (cluster_rank(cluster) == 0)
        g_usleep(LONG_MICROSECONDS);
    cluster_broadcast(cluster, &end, sizeof end);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*play)(Cluster *cluster);
    } scenes[] = {{"block", block}, {"deadlock", deadlock}, {"dawdle", dawdle}};
    Error error;
    Cluster *cluster = cluster_start(&(ClusterOptions){TIMEOUT_SECONDS}, &error);
    if (!cluster)
        return fprintf(stderr, "%s\n", error.message) > 0;
    cluster_set_busy(cluster, true);
    for (size_t i = 0; i < G_N_ELEMENTS(scenes); i++)
        if (argc == 2 && strcmp(argv[1], scenes[i].name) == 0)
            scenes[i].play(cluster);
    bool speaks = cluster_rank(cluster) == 0;
    cluster_stop(cluster);
    if (speaks)
        puts("the job ended by itself");
    return 0;
}
