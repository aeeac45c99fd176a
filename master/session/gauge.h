// Measuring a cluster's rates, and keeping them in the user's cache folder. Plans come from the
// kept figures and not from new ones, so a noisy measurement cannot make two runs differ.
#pragma once

#include "master/compile.h"
#include "worker/worker.h"

// Takes about a third of a second, and 100 MB on each worker. Rates that do not apply are 0.
// `was_busy` says whether other work kept the master from its processor.
bool gauge_rates(Workers *workers, const Target *target, Rates *rates, bool *was_busy,
                 Error *error);

// Those of a cluster with the target's shape and device. All 0 if none are kept.
Rates kept_rates(const Target *target);
bool keep_rates(const Target *target, Rates rates, Error *error); // in place of any others

// The kept rates, rounded coarsely and with caution, if they can matter to the target's plans;
// otherwise all 0. If none are kept and there are `workers`, it first measures and keeps them, if
// it can.
Rates rates_to_plan_by(Workers *workers, const Target *target);
