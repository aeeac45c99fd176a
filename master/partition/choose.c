// Searches one axis first. If that is not as good as can be, it starts from a mesh whose rows are
// hosts, and goes on to narrower or wider ones for as long as they are better.
//
// Memory has a rent, which rises for whatever is held while there is too little, until the plan
// fits.
#include "master/partition/choose.h"

#include "master/partition/cost.h"
#include "master/partition/descent.h"

#include <math.h>

enum {
    MOST_RISES = 5,
    MOST_EFFORT = 250000, // for each stage of the search; a few milliseconds
    STAGES = 8,
    MANY_SITES = 1000,
    LEAST_EFFORT = 2000,
};

// A short step is not worth a long search.
static const double EFFORT_PER_SECOND_OF_WORK = 1e8;
// Of a step's time, what the first rent would charge for the whole peak.
static const double FIRST_RENT = 0.05;
static const double RENT_RISE = 6;
// The real memory plan may be larger than the ledger's, and then everything is done again. With
// many sites that takes long, so the search uses only this much of the limit.
static const double CAUTIOUS_SHARE = 0.6;
// A second axis has to gain this much, and is not tried within this of perfect scaling.
static const double WORTHWHILE = 1.02;
// Spare memory does not make up for being this much slower.
static const double OUT_OF_REACH = 1.5;

typedef struct {
    int columns;
    Choice *choices;
    double seconds;
    double excess_bytes;
} Outcome;

typedef struct {
    Sites *sites;
    const Target *target;
    Ledger *ledger;
    Descent *descent;
    double most_bytes;
    int64_t effort;
} Search;

static int64_t allowance(const Search *search) {
    return ledger_effort(search->ledger) + search->effort;
}

static double excess_bytes(const Search *search) {
    return isinf(search->most_bytes)
               ? 0
               : MAX(0, ledger_peak_bytes(search->ledger) - search->most_bytes);
}

static Outcome present_outcome(const Search *search, int columns) {
    return (Outcome){columns, descent_choices(search->descent), ledger_seconds(search->ledger),
                     excess_bytes(search)};
}

static bool is_better(Outcome a, Outcome b, double margin) {
    if (a.excess_bytes != b.excess_bytes)
        return a.excess_bytes < b.excess_bytes;
    return a.seconds * margin < b.seconds;
}

static void keep_better(const Search *search, Outcome *best) {
    Outcome now = present_outcome(search, best->columns);
    if (is_better(now, *best, 1))
        *best = now;
}

// The rent stays, as a start for the next mesh. `rival` is the time of a plan that fits.
static Outcome search_mesh(Search *search, int columns, const Choice *start, double rival) {
    descent_restart(search->descent, columns, start);
    descend(search->descent, INFINITY, allowance(search));
    Outcome best = present_outcome(search, columns);
    // Saving memory will not make it faster.
    if (best.excess_bytes > 0 && best.seconds > rival * WORTHWHILE)
        return best;
    double rent = FIRST_RENT * best.seconds / (search->most_bytes + best.excess_bytes);
    for (int rise = 0; rise < MOST_RISES && best.excess_bytes > 0; rise++) {
        ledger_raise_rent(search->ledger, rent, search->most_bytes);
        descend(search->descent, INFINITY, allowance(search) - search->effort * 3 / 4);
        keep_better(search, &best);
        rent *= RENT_RISE;
    }
    explore(search->descent, INFINITY, allowance(search));
    keep_better(search, &best);
    return best;
}

static double time_to_beat(Outcome outcome) {
    return outcome.excess_bytes == 0 ? outcome.seconds : INFINITY;
}

// The rent may have saved more memory than it had to.
static Outcome spend_spare_memory(Search *search, Outcome outcome) {
    ledger_cancel_rent(search->ledger);
    if (isinf(search->most_bytes) || outcome.excess_bytes > 0)
        return outcome;
    descent_restart(search->descent, outcome.columns, outcome.choices);
    descend(search->descent, search->most_bytes, allowance(search));
    explore(search->descent, search->most_bytes, allowance(search));
    return present_outcome(search, outcome.columns);
}

Meshes two_axis_meshes(Arena *arena, const Target *target) {
    int per_host = target_workers_per_host(target);
    Meshes meshes = {0};
    for (int columns = 2; columns <= target->workers / 2; columns++)
        if (target->workers % columns == 0 && (per_host % columns == 0 || columns % per_host == 0))
            LIST_PUSH(arena, &meshes, columns);
    return meshes;
}

// That of a variable which has one already, or else a host, or else the most nearly square.
static int first_mesh(const Search *search, Meshes meshes) {
    int per_host = target_workers_per_host(search->target);
    int workers = search->target->workers;
    int wanted = per_host > 1 && per_host < workers ? per_host : (int)sqrt(workers);
    for (int s = 0; s < search->sites->sites.count; s++)
        if (search->sites->sites.at[s]->split.columns > 0)
            wanted = search->sites->sites.at[s]->split.columns;
    int at = 0;
    while (at + 1 < meshes.count && meshes.at[at + 1] <= wanted)
        at++;
    return at;
}

static Outcome search_two_axes(Search *search, Meshes meshes, Outcome flat) {
    int first = first_mesh(search, meshes);
    Outcome best = search_mesh(search, meshes.at[first], NULL, INFINITY);
    for (int step = -1; step <= 1 && best.columns == meshes.at[first]; step += 2) {
        for (int at = first + step; at >= 0 && at < meshes.count; at += step) {
            // A plan that gains nothing by its second axis would only lead to itself again.
            const Choice *start = is_better(best, flat, WORTHWHILE) ? best.choices : NULL;
            Outcome next = search_mesh(search, meshes.at[at], start, time_to_beat(best));
            if (!is_better(next, best, 1))
                break;
            best = next;
        }
    }
    // A small program can afford to start afresh on every mesh.
    for (int at = 0; at < meshes.count && ledger_effort(search->ledger) < STAGES * search->effort;
         at++) {
        ledger_cancel_rent(search->ledger);
        Outcome next = search_mesh(search, meshes.at[at], NULL, time_to_beat(best));
        best = is_better(next, best, 1) ? next : best;
    }
    return best;
}

static Outcome search_all(Search *search) {
    const Target *target = search->target;
    double alone = ledger_seconds(search->ledger);
    search->effort = (int64_t)CLAMP(alone * EFFORT_PER_SECOND_OF_WORK, LEAST_EFFORT, MOST_EFFORT);
    Outcome flat = search_mesh(search, 0, NULL, INFINITY);
    bool is_ideal = time_to_beat(flat) < WORTHWHILE * alone / target->workers;
    Meshes meshes = two_axis_meshes(search->sites->arena, target);
    if (is_ideal || meshes.count == 0 || target->split == SPLIT_ALWAYS)
        return spend_spare_memory(search, flat);
    ledger_cancel_rent(search->ledger);
    Outcome other = spend_spare_memory(search, search_two_axes(search, meshes, flat));
    if (!is_better(other, flat, OUT_OF_REACH))
        flat = spend_spare_memory(search, flat);
    return is_better(other, flat, WORTHWHILE) ? other : flat;
}

// The rows of the largest feed, and of any other that has as many.
static Outcome split_data(Search *search) {
    const Sites *sites = search->sites;
    Type largest = {DTYPE_U8, DIMS(0)};
    for (int splitting = 0; splitting < 2; splitting++) {
        for (int l = 0; l < sites->links.count; l++) {
            const Link *link = sites->links.at[l];
            Type type = link->value->type;
            if (!link->is_feed || type.shape.rank == 0)
                continue;
            if (!splitting && type_bytes(type) > type_bytes(largest))
                largest = type;
            if (splitting && type.shape.at[0] == largest.shape.at[0])
                force_first_label(search->descent, link->source.site->model);
        }
    }
    return present_outcome(search, 0);
}

// Of a step that one worker takes alone. INFINITY if a split is given, or it would not fit.
static double solo_seconds(const Search *search) {
    for (int s = 0; s < search->sites->sites.count; s++)
        if (!splits_equal(search->sites->sites.at[s]->split, (Split){0}))
            return INFINITY;
    bool may = search->target->split == SPLIT_AUTO && excess_bytes(search) == 0;
    return may ? ledger_seconds(search->ledger) : INFINITY;
}

void choose_splits(Sites *sites, const Target *target) {
    if (target->split == SPLIT_NEVER)
        return;
    Search search = {sites, target, ledger_create(sites, target),
                     .most_bytes =
                         target->memory_limit > 0 ? (double)target->memory_limit : INFINITY};
    search.most_bytes *= sites->sites.count > MANY_SITES ? CAUTIOUS_SHARE : 1;
    double to_beat = solo_seconds(&search) - sharing_seconds(target);
    if (to_beat <= 0)
        return;
    search.descent = descent_create(sites, search.ledger, target->workers);
    Outcome best = target->split == SPLIT_DATA ? split_data(&search) : search_all(&search);
    for (int s = 0; best.seconds < to_beat && s < sites->sites.count; s++) {
        Site *site = sites->sites.at[s];
        if (!site->is_fixed)
            site->split = choice_split(best.choices[site->model->id], best.columns);
    }
}
