// Work that is too small to share, which the master does without a word to the others.
//
// Its tensors are replicated ones of which the other workers have no copy, or an old one. They are
// sent when an order for all first needs them. A program whose results another program needs in
// that way is run by all from then on.
#pragma once

#include "worker/service/obey.h"

// Whether the master should obey alone. Never while it traces or logs, which is for all workers.
bool solo_suits(const Store *store, const Order *order);

// As obey, for an order that nobody else has been given.
bool solo_obey(Store *store, const Order *order, void *whole, Error *error);

// Brings the others up to date with the tensors that the order names, and then sends it to them.
bool solo_send(Store *store, Channel *channel, Order *order, Error *error);
