// The price of the sites' present splits, kept up as they change one at a time.
#pragma once

#include "master/compile.h"
#include "master/partition/sites.h"

typedef struct Ledger Ledger;

// A site under one split. Those of one ledger stay valid for as long as it does.
typedef struct {
    Split split;
    double seconds;
    Layout *layouts; // for each slot
    uint64_t *keys;  // likewise, their hashes
} Quote;

// It belongs to the sites' arena. Every site that is not fixed starts unsplit.
Ledger *ledger_create(Sites *sites, const Target *target);

// These take models only. The second returns what the change adds to the total.
const Quote *ledger_quote(Ledger *ledger, const Site *site, Split split);
double ledger_set(Ledger *ledger, const Site *site, const Quote *quote);

// The step's time, and that together with the rent for memory.
double ledger_seconds(const Ledger *ledger);
double ledger_total(const Ledger *ledger);

// The most that a worker holds at once.
double ledger_peak_bytes(Ledger *ledger);

// Charges so many more seconds for a byte that is held all the time. Half of that falls on the
// times at which more than `most_bytes` are held, and half on all, so that the peak does not merely
// move.
void ledger_raise_rent(Ledger *ledger, double seconds_per_byte, double most_bytes);
void ledger_cancel_rent(Ledger *ledger);

// A measure of the time that has gone into pricing, which is the same on every run.
int64_t ledger_effort(const Ledger *ledger);

// A link's part of the total. It depends only on the sites at its ends.
double ledger_link_total(const Ledger *ledger, const Link *link);
