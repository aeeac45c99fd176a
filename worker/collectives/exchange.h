// Changes of layout: all-reduce, reduce-scatter, all-gather and all-to-all.
#pragma once

#include "worker/collectives/cluster.h"

// From partial or split, to replicated or split.
typedef struct {
    Type type;
    Layout from;
    Layout to;
} Transfer;

typedef struct Exchange Exchange;

// Prepares transfers that travel together. Several are given only as small all-reduces. It does
// not communicate, and it makes every allocation that running them needs.
Exchange *exchange_create(Cluster *cluster, const Transfer *transfers, int count, Error *error);
void exchange_free(Exchange *exchange);

// Every rank starts and finishes its exchanges in the same order; several may be under way.
// Buffers hold shards as layout_view describes them, do not overlap, and are left alone by the
// caller until the finish. A partial source may be overwritten. If it lies in cluster_window(),
// it is at the same offset on every rank, and ranks of one host combine it there.
// All ranks get the same bits, and so does each run.
void exchange_start(Exchange *exchange, void *const *sources, void *const *targets);
void exchange_finish(Exchange *exchange);
