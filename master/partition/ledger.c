// A link's price depends only on its type and the layouts at its ends. Their hashes add up to a
// key, which follows each change at once, and most keys have been priced before.
#include "master/partition/ledger.h"

#include "common/base/numbers.h"
#include "common/primitives/primitives.h"
#include "master/partition/cost.h"

#include <math.h>
#include <string.h>

enum {
    LAYOUT_EFFORT = 8, // working with a layout, as against looking up a price
    MOST_READERS_PRICED = 64,
    PRICES_PER_LINK = 64,
    MOST_PRICES = 1 << 16,
    POSITIONS_FOR_ONE_EFFORT = 8,
};

// These break ties towards holding less, and towards outer axes, whose shards are contiguous.
static const double HOLDING_SECONDS_PER_BYTE = 1e-13;
static const double PINNED_HOLDING_FACTOR = 0.9;
static const double INNER_AXIS_FACTOR = 1.03;

static const double FEEDING_SECONDS_PER_BYTE = 5e-11;
static const double UNSPLIT_PENALTY_SECONDS = 1;

// A value is held as it is made, then for those who read that form, and in the forms it is moved
// to.
typedef enum {
    FORM_MADE,
    FORM_KEPT,
    FORM_MOVED,
    FORM_COUNT,
} Form;

typedef struct {
    uint64_t key;
    double seconds;
    double bytes[FORM_COUNT];
} Price;

// For a link that is a model.
typedef struct {
    const Link *link;
    LIST(End) readers; // models, each once
    uint64_t kind;     // a hash of all that is fixed
    uint64_t has;
    uint64_t wanted;
    Price price;
    double rents[FORM_COUNT];
    double total;
} Account;

typedef LIST(Account *) Accounts;

struct Ledger {
    Sites *sites;
    const Target *target;
    const Quote **quotes; // by site id
    Accounts **touching;  // by site id, and then by slot
    Account *accounts;    // by link id
    Accounts models;
    Price *prices; // the latest for each remainder of a key
    uint64_t price_mask;
    double *profile; // by position: the bytes held
    double total;
    int64_t effort;
};

// A row that is cut short still fills whole vectors.
static double vector_waste(const Part *part, Split split, int workers) {
    int last = part->rule->extents.rank - 1;
    if (last < 0 || split_mesh_axis(split, last) < 0)
        return 1;
    int64_t whole = part->rule->extents.at[last];
    int64_t own = split_longest(split, part->rule->extents, workers).at[last];
    return (double)round_up(own, VECTOR_LANES) / (double)own * (double)whole /
           (double)round_up(whole, VECTOR_LANES);
}

static Split *splits_of_parts(Arena *arena, const Site *site, Split split, int workers) {
    Split *splits = ARENA_ARRAY(arena, Split, site->parts.count);
    g_autofree Moves *demands = g_new(Moves, site->parts.count);
    for (int p = 1; p < site->parts.count; p++)
        demands[p] = no_demands(node_result(site->parts.at[p].node), workers);
    bool follows = is_split(split) || split.pin.is_set;
    for (int p = 0; follows && p < site->parts.count; p++) {
        const Part *part = &site->parts.at[p];
        splits[p] = p == 0 ? split : split_serving(part->node, part->rule, &demands[p]);
        for (int i = 0; part->node && i < part->node->operands.count; i++)
            if (part->makers[i] >= 0)
                moves_add(&demands[part->makers[i]],
                          operand_layout(part->node, part->rule, splits[p], i));
    }
    return splits;
}

static double site_seconds(const Site *site, const Split *splits, const Layout *layouts,
                           const Target *target) {
    const Part *leader = &site->parts.at[0];
    if (!leader->node || takes_no_time(leader->node))
        return 0;
    Work work = {0};
    for (int p = 0; p < site->parts.count; p++) {
        const Part *part = &site->parts.at[p];
        if (p == 0 || part->node->primitive->class == CLASS_ELEMENTWISE)
            work_add_arithmetic(&work, part->node, part->rule, splits[p], target->workers);
    }
    double waste = vector_waste(leader, splits[0], target->workers);
    work.products *= waste;
    work.instructions *= waste;
    double share = busiest_share(leader->rule, splits[0], target->workers);
    for (int i = 0; i < site->slots.count; i++) {
        const Slot *slot = &site->slots.at[i];
        const Value *value = slot->link->value;
        work.bytes += bytes_touched(value, layouts[i],
                                    elements_touched(site->parts.at[slot->part].node, value), share,
                                    target->workers);
    }
    double seconds = work_seconds(work, target) * site->runs / target->threads;
    for (int m = 0; m < MESH_AXES; m++)
        seconds *= splits[0].over[m].label > m ? INNER_AXIS_FACTOR : 1;
    return seconds;
}

static bool can_be_cut(const DimRule *rule) {
    for (int label = 0; label < rule->extents.rank; label++)
        if (label_is_divisible(rule, label))
            return true;
    return false;
}

const Quote *ledger_quote(Ledger *ledger, const Site *site, Split split) {
    Arena *arena = ledger->sites->arena;
    g_autoptr(Arena) scratch = arena_create();
    const Split *splits = splits_of_parts(scratch, site, split, ledger->target->workers);
    Quote *quote = ARENA_NEW(arena, Quote);
    *quote = (Quote){split, 0, ARENA_ARRAY(arena, Layout, site->slots.count),
                     ARENA_ARRAY(arena, uint64_t, site->slots.count)};
    for (int i = 0; i < site->slots.count; i++) {
        const Slot *slot = &site->slots.at[i];
        quote->layouts[i] = slot_layout(site, slot, splits[slot->part]);
        quote->keys[i] = layout_hash(quote->layouts[i]);
    }
    quote->seconds = site_seconds(site, splits, quote->layouts, ledger->target) * site->copies;
    if (ledger->target->split == SPLIT_ALWAYS && !is_split(split) && !site->is_fixed &&
        can_be_cut(site->parts.at[0].rule))
        quote->seconds += UNSPLIT_PENALTY_SECONDS * site->copies;
    ledger->effort += (int64_t)LAYOUT_EFFORT * (site->parts.count + site->slots.count);
    return quote;
}

static const Layout *layout_at(const Ledger *ledger, End end) {
    return &ledger->quotes[end.site->model->id]->layouts[end.slot];
}

static void add_move(Price *price, Type type, Layout from, Layout to, int times,
                     const Target *target) {
    Layout hops[MOST_HOPS];
    int count = move_hops(type.shape, from, to, target->workers, hops);
    for (int h = 0; h < count; from = hops[h++]) {
        HopCost cost = hop_cost(type, from, hops[h], target);
        price->seconds += times * (cost.seconds + cost.latency);
    }
    price->bytes[FORM_MOVED] += (double)layout_bytes(type, from, target->workers);
}

static Price price_link(const Ledger *ledger, const Account *account) {
    const Link *link = account->link;
    const Target *target = ledger->target;
    Type type = link->value->type;
    Moves moves = {type.shape, *layout_at(ledger, link->source), target->workers};
    bool is_kept = moves.has.kind == LAYOUT_REPLICATED || account->readers.count == 0;
    for (int r = account->readers.count - 1; moves.has.kind != LAYOUT_REPLICATED && r >= 0; r--) {
        const Layout *wanted = layout_at(ledger, account->readers.at[r]);
        is_kept |= layout_covers(moves.has, *wanted, type.shape, target->workers);
        moves_add(&moves, *wanted);
    }
    if (link->is_fetched)
        moves_add_any(&moves);

    double bytes = (double)layout_bytes(type, moves.has, target->workers);
    Price price = {
        .seconds = bytes * (link->is_feed ? FEEDING_SECONDS_PER_BYTE : HOLDING_SECONDS_PER_BYTE)};
    price.seconds *= moves.has.kind == LAYOUT_PINNED ? PINNED_HOLDING_FACTOR : 1;
    for (int m = 0; m < moves.count; m++)
        add_move(&price, type, moves.has, moves.to[m],
                 link->is_reread && target->memory_limit > 0 ? 2 : 1, target);
    // Whoever fetches a split or pinned value has to collect it.
    if (link->is_fetched && (moves.has.kind == LAYOUT_SPLIT || moves.has.kind == LAYOUT_PINNED))
        price.seconds += hop_cost(type, moves.has, layout_pinned(0), target).latency;
    bool in_place = link->is_update && moves.count == 0;
    if (!in_place && (!link->is_alias || link->is_lasting))
        price.bytes[is_kept || link->is_lasting ? FORM_KEPT : FORM_MADE] = bytes;
    return price;
}

// Returns what it adds to the total.
static double settle(Ledger *ledger, Account *account) {
    uint64_t key = hash_step(hash_step(account->kind, account->has), account->wanted);
    Price *price = &ledger->prices[key & ledger->price_mask];
    if (price->key != key) {
        *price = price_link(ledger, account);
        price->key = key;
        ledger->effort += (int64_t)LAYOUT_EFFORT * (2 + account->readers.count);
    }
    ledger->effort++;
    double before = account->total;
    account->price = *price;
    account->total = price->seconds * account->link->runs * account->link->copies;
    for (Form form = 0; form < FORM_COUNT; form++)
        account->total += account->rents[form] * price->bytes[form];
    return account->total - before;
}

double ledger_set(Ledger *ledger, const Site *site, const Quote *quote) {
    const Quote *old = ledger->quotes[site->id];
    const Accounts *touching = ledger->touching[site->id];
    ledger->quotes[site->id] = quote;
    double change = quote->seconds - old->seconds;
    // A link may meet the site twice, so all keys change before any is priced.
    for (int pricing = 0; pricing < 2; pricing++) {
        for (int i = 0; i < site->slots.count; i++) {
            uint64_t difference = quote->keys[i] - old->keys[i];
            for (int a = 0; difference != 0 && a < touching[i].count; a++) {
                Account *account = touching[i].at[a];
                if (pricing)
                    change += settle(ledger, account);
                else
                    *(site->slots.at[i].is_source ? &account->has : &account->wanted) += difference;
            }
        }
    }
    ledger->total += change;
    return change;
}

// Returns the key at that end, or 0 if the account has met it already.
static uint64_t attach(Ledger *ledger, Account *account, End end) {
    Accounts *touching = &ledger->touching[end.site->model->id][end.slot];
    if (touching->count > 0 && touching->at[touching->count - 1] == account)
        return 0;
    LIST_PUSH(ledger->sites->arena, touching, account);
    if (!end.site->slots.at[end.slot].is_source)
        LIST_PUSH(ledger->sites->arena, &account->readers, end);
    return ledger->quotes[end.site->model->id]->keys[end.slot];
}

static void open_account(Ledger *ledger, const Link *link) {
    Account *account = &ledger->accounts[link->id];
    *account = (Account){link, .kind = link_hash(link)};
    account->has = attach(ledger, account, link->source);
    // Each of thousands of readers would price all of the others, so a sample stands for them.
    int stride = 1 + link->readers.count / MOST_READERS_PRICED;
    for (int r = link->readers.count - 1; r >= 0; r -= stride)
        account->wanted += attach(ledger, account, link->readers.at[r]);
    LIST_PUSH(ledger->sites->arena, &ledger->models, account);
    ledger->total += settle(ledger, account);
}

Ledger *ledger_create(Sites *sites, const Target *target) {
    Arena *arena = sites->arena;
    int64_t prices =
        power_of_two_within(MIN((int64_t)PRICES_PER_LINK * sites->links.count, MOST_PRICES));
    Ledger *ledger = ARENA_NEW(arena, Ledger);
    *ledger = (Ledger){.sites = sites,
                       .target = target,
                       .quotes = ARENA_ARRAY(arena, const Quote *, sites->sites.count),
                       .touching = ARENA_ARRAY(arena, Accounts *, sites->sites.count),
                       .accounts = ARENA_ARRAY(arena, Account, sites->links.count),
                       .prices = ARENA_ARRAY(arena, Price, prices),
                       .price_mask = (uint64_t)prices - 1,
                       .profile = ARENA_ARRAY(arena, double, sites->positions + 1)};
    for (int s = 0; s < sites->sites.count; s++) {
        const Site *site = sites->sites.at[s];
        if (site->model != site)
            continue;
        ledger->quotes[s] = ledger_quote(ledger, site, site->is_fixed ? site->split : (Split){0});
        ledger->touching[s] = ARENA_ARRAY(arena, Accounts, site->slots.count);
        ledger->total += ledger->quotes[s]->seconds;
    }
    for (int l = 0; l < sites->links.count; l++)
        if (sites->links.at[l]->model == sites->links.at[l])
            open_account(ledger, sites->links.at[l]);
    return ledger;
}

double ledger_total(const Ledger *ledger) {
    return ledger->total;
}

double ledger_link_total(const Ledger *ledger, const Link *link) {
    return ledger->accounts[link->id].total;
}

double ledger_seconds(const Ledger *ledger) {
    double seconds = 0;
    for (int s = 0; s < ledger->sites->sites.count; s++)
        seconds += ledger->quotes[s] ? ledger->quotes[s]->seconds : 0;
    for (int a = 0; a < ledger->models.count; a++) {
        const Account *account = ledger->models.at[a];
        seconds += account->price.seconds * account->link->runs * account->link->copies;
    }
    return seconds;
}

// The positions at which a form is held. An input is moved only when it is about to be read.
static Range life_of(const Ledger *ledger, const Link *link, Form form) {
    if (form == FORM_KEPT && link->is_lasting)
        return (Range){0, ledger->sites->positions};
    if (form == FORM_MADE)
        return (Range){link->made, link->made + 1};
    if (link->is_reread)
        return (Range){link->first_read, link->first_read + NEARBY_POSITIONS};
    return (Range){link->made == 0 ? link->first_read : link->made, link->last_read + 1};
}

double ledger_peak_bytes(Ledger *ledger) {
    const Sites *sites = ledger->sites;
    double *changes = memset(ledger->profile, 0, sizeof(double) * (size_t)(sites->positions + 1));
    for (int l = 0; l < sites->links.count; l++) {
        const Link *link = sites->links.at[l];
        const Price *price = &ledger->accounts[link->model->id].price;
        for (Form form = 0; form < FORM_COUNT; form++) {
            Range life = life_of(ledger, link, form);
            changes[life.start] += price->bytes[form];
            changes[life.end] -= price->bytes[form];
        }
    }
    double peak = changes[0];
    for (int position = 1; position < sites->positions; position++) {
        changes[position] += changes[position - 1];
        peak = MAX(peak, changes[position]);
    }
    ledger->effort += sites->links.count + sites->positions / POSITIONS_FOR_ONE_EFFORT;
    return peak;
}

static void settle_all(Ledger *ledger) {
    for (int a = 0; a < ledger->models.count; a++)
        ledger->total += settle(ledger, ledger->models.at[a]);
}

void ledger_raise_rent(Ledger *ledger, double seconds_per_byte, double most_bytes) {
    const Sites *sites = ledger->sites;
    ledger_peak_bytes(ledger);
    double *excess_before = ledger->profile;
    double excess = 0;
    for (int position = 0; position <= sites->positions; position++) {
        double own = position < sites->positions ? ledger->profile[position] - most_bytes : 0;
        excess_before[position] = excess;
        excess += MAX(own, 0);
    }
    for (int l = 0; l < sites->links.count; l++) {
        const Link *link = sites->links.at[l];
        for (Form form = 0; form < FORM_COUNT; form++) {
            Range life = life_of(ledger, link, form);
            double of_excess =
                (excess_before[life.end] - excess_before[life.start]) / MAX(excess, 1);
            double of_step = (double)(life.end - life.start) / sites->positions;
            ledger->accounts[link->model->id].rents[form] +=
                seconds_per_byte * (of_excess + of_step) / 2;
        }
    }
    settle_all(ledger);
}

void ledger_cancel_rent(Ledger *ledger) {
    for (int a = 0; a < ledger->models.count; a++)
        memset(ledger->models.at[a]->rents, 0, sizeof ledger->models.at[a]->rents);
    settle_all(ledger);
    ledger->total = ledger_seconds(ledger);
}

int64_t ledger_effort(const Ledger *ledger) {
    return ledger->effort;
}
