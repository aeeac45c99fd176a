// libshoal's times, for tests/bench/serving.py: library_times ADDRESS SECONDS
// Prints each case's name and median time in seconds.
#include "timing.h"

#include <shoal.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    ELEMENTS = 16 << 20, // 64 MB of float32
    FETCHED_ELEMENTS = 32 << 20,
    MOST_TIMES = 1 << 20,
    TURNS = 10,
    BATCH = 128,
    PIXELS = 784,
    HIDDEN = 256,
    CLASSES = 10,
    WEIGHTS = 4,
};

static shoal_cluster c;
static shoal_tensor three, numbers, images, labels, w[WEIGHTS];
static shoal_function recorded;
static float *large;
static int32_t *fetched;

static bool add(int additions) {
    shoal_tensor total = three;
    for (int i = 0; i < additions; i++)
        total = shoal_add(total, three);
    return shoal_item(total) == 3 + 3 * additions;
}

static bool round_trip(void) {
    return add(1);
}

static bool chain(void) {
    return add(1000);
}

// Until the workers have it, and an element has come back from them.
static bool upload(void) {
    shoal_tensor x = shoal_from(c, SHOAL_F32, shoal_1d(ELEMENTS), large);
    return shoal_item(shoal_slice(x, 0, ELEMENTS - 1, ELEMENTS)) == ELEMENTS - 1;
}

static bool fetch(void) {
    fetched[FETCHED_ELEMENTS - 1] = 0;
    return shoal_read(numbers, SHOAL_I32, FETCHED_ELEMENTS, fetched) &&
           fetched[FETCHED_ELEMENTS - 1] == FETCHED_ELEMENTS - 1;
}

static shoal_tensor train(shoal_tensor x, shoal_tensor y) {
    shoal_track(c);
    shoal_tensor hidden = shoal_relu(shoal_add(shoal_matmul(x, w[0]), w[1]));
    shoal_tensor logits = shoal_add(shoal_matmul(hidden, w[2]), w[3]);
    shoal_tensor loss = shoal_mean(shoal_cross_entropy(logits, y), 0), gradients[WEIGHTS];
    shoal_gradients(loss, WEIGHTS, w, gradients);
    for (int i = 0; i < WEIGHTS; i++)
        shoal_assign_sub(w[i], shoal_mul(gradients[i], shoal_number(0.001)));
    return loss;
}

static bool eager_step(void) {
    return shoal_item(train(images, labels)) > 0;
}

static bool recorded_step(void) {
    shoal_tensor loss;
    shoal_call(recorded, 2, (shoal_tensor[]){images, labels}, 1, &loss);
    return shoal_item(loss) > 0;
}

static void prepare(void) {
    three = shoal_add(shoal_full(c, SHOAL_F32, shoal_0d(), 2), shoal_number(1));
    large = malloc(ELEMENTS * sizeof *large);
    for (int i = 0; i < ELEMENTS; i++)
        large[i] = (float)i;
    fetched = malloc(FETCHED_ELEMENTS * sizeof *fetched);
    numbers = shoal_iota(c, SHOAL_I32, shoal_1d(FETCHED_ELEMENTS), 0);
    images = shoal_uniform(c, SHOAL_F32, shoal_2d(BATCH, PIXELS), 0);
    labels = shoal_mod(shoal_iota(c, SHOAL_I32, shoal_1d(BATCH), 0), shoal_number(CLASSES));
    shoal_dims shapes[] = {shoal_2d(PIXELS, HIDDEN), shoal_1d(HIDDEN), shoal_2d(HIDDEN, CLASSES),
                           shoal_1d(CLASSES)};
    for (int i = 0; i < WEIGHTS; i++)
        w[i] =
            shoal_variable(shoal_mul(shoal_normal(c, SHOAL_F32, shapes[i], i), shoal_number(0.05)));
    shoal_record(c);
    shoal_tensor x = shoal_parameter(c, SHOAL_F32, shoal_2d(BATCH, PIXELS));
    shoal_tensor loss = train(x, shoal_parameter(c, SHOAL_I32, shoal_1d(BATCH)));
    recorded = shoal_return(c, 1, &loss);
}

typedef struct {
    const char *name;
    bool (*run)(void);
    int count;
    double *times;
} Case;

// Returns whether the results are right.
static bool repeat(Case *each, double seconds) {
    double end = now() + seconds;
    for (bool is_first = true; each->count < MOST_TIMES; is_first = false) {
        double start = now();
        if (start > end && each->count > 0)
            break;
        shoal_begin();
        bool is_right = each->run();
        shoal_end();
        if (!is_right)
            return false;
        if (!is_first)
            each->times[each->count++] = now() - start;
    }
    return true;
}

int main(int argc, char **argv) {
    static Case cases[] = {{"round_trip", round_trip},
                           {"chain", chain},
                           {"upload", upload},
                           {"eager_step", eager_step},
                           {"recorded_step", recorded_step},
                           {"fetch", fetch}};
    const size_t count = sizeof cases / sizeof *cases;
    if (argc != 3)
        return 2;
    c = shoal_connect(argv[1]);
    prepare();
    for (size_t i = 0; i < count; i++)
        cases[i].times = malloc(MOST_TIMES * sizeof(double));
    // They take turns, so that drift affects all alike.
    bool ok = true;
    for (int turn = 0; turn < TURNS; turn++)
        for (size_t i = 0; ok && i < count; i++)
            ok = repeat(&cases[i], strtod(argv[2], NULL) / TURNS);
    for (size_t i = 0; ok && i < count; i++) {
        qsort(cases[i].times, (size_t)cases[i].count, sizeof(double), compare_times);
        printf("%s %g\n", cases[i].name, cases[i].times[cases[i].count / 2]);
    }
    return !(shoal_close(c) && ok);
}
