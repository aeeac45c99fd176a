// Where collectives go among a region's nodes, so that they travel while the worker computes and
// hold little memory meanwhile. A transfer lasts from its node until a result is first used.
#pragma once

#include "common/ir/ir.h"

// Whether a node does enough work to hide a transfer.
bool is_heavy(const Node *node);

// The stored value that this one is, or is a view of.
const Value *behind_views(const Value *value);

// Gathers a split parameter one heavy node ahead of its first reader. If `again`, a reader that
// comes much later has it gathered anew, so that no whole weight waits for the backward pass.
void place_gathers(Program *program, Region *region, bool again);

// All-reduces that are not large wait until they fill a bucket, or one is needed.
void fill_buckets(Program *program, Region *region);

// Ends earlier reduce-scatters as later ones begin, which frees their sources.
void limit_scatters(Program *program, Region *region);
