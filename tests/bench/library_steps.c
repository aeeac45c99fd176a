// A graph's steps through libshoal, with the feeds and the results staying on the workers:
//
//     library_steps WHERE STEPS GRAPH [--feed NAME=FILE | --fetch NAME=FILE | --init NAME]...
//
// WHERE is shoal_connect's argument. It reports the later steps' time as `shoal run --time` does.
#include "timing.h"

#include <shoal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_TENSORS = 16,
    MOST_TEXT = 4096
};

typedef struct {
    int count;
    char names[MOST_TEXT]; // with commas between
    const char *files[MOST_TENSORS];
    shoal_tensor tensors[MOST_TENSORS];
} List;

static bool append(List *list, const char *argument) {
    size_t used = strlen(list->names), length = strcspn(argument, "=");
    if (list->count == MOST_TENSORS || used + length + 2 > MOST_TEXT)
        return false;
    snprintf(list->names + used, MOST_TEXT - used, "%s%.*s", used ? "," : "", (int)length,
             argument);
    list->files[list->count++] = argument + length + (argument[length] == '=');
    return true;
}

int main(int argc, char **argv) {
    static List feeds, fetches, inits;
    long steps = argc > 3 ? strtol(argv[2], NULL, 10) : 0;
    bool ok = steps > 1;
    for (int i = 4; ok && i + 1 < argc; i += 2) {
        bool is_feed = !strcmp(argv[i], "--feed"), is_fetch = !strcmp(argv[i], "--fetch");
        ok = append(is_feed ? &feeds : is_fetch ? &fetches : &inits, argv[i + 1]);
    }
    double *seconds = ok ? calloc((size_t)steps, sizeof *seconds) : NULL;
    if (!seconds)
        return 2;

    shoal_cluster c = shoal_connect(argv[1]);
    shoal_model model = shoal_load_model(c, argv[3]);
    if (inits.count)
        shoal_call(shoal_subgraph(model, NULL, NULL, inits.names), 0, NULL, 0, NULL);
    for (int i = 0; i < feeds.count; i++)
        feeds.tensors[i] = shoal_from_file(c, feeds.files[i]);
    shoal_function step = shoal_subgraph(model, feeds.names, fetches.names, NULL);
    for (long i = 0; ok && i < steps; i++) {
        double start = now();
        for (int j = 0; j < fetches.count; j++)
            shoal_free(fetches.tensors[j]);
        shoal_call(step, feeds.count, feeds.tensors, fetches.count, fetches.tensors);
        ok = shoal_wait(c);
        seconds[i] = now() - start;
    }
    for (int i = 0; i < fetches.count; i++)
        shoal_to_file(fetches.tensors[i], fetches.files[i]);
    qsort(seconds + 1, (size_t)steps - 1, sizeof *seconds, compare_times);
    fprintf(stderr, "later steps %.4f ms\n", 1000 * seconds[steps / 2]);
    free(seconds);
    return !shoal_close(c);
}
