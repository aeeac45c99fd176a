// One round of messages in a team: each rank sends each other the elements that it holds and the
// other wants. Contributions to a partial tensor are combined on arrival.
#pragma once

#include "worker/collectives/link.h"

typedef struct Shuffle Shuffle;

// The target is the leading part of the tensor that has `target_shape`. `arena` owns the result.
Shuffle *shuffle_create(Cluster *cluster, Team team, const Transfer *transfer, Dims target_shape,
                        Arena *arena, Error *error);

// A rank's own part may already be where it is wanted.
void shuffle_start(Shuffle *shuffle, const void *source, void *target, int tag);
void shuffle_finish(Shuffle *shuffle);

// Memory for messages, which `arena` owns and cluster_buffer_bytes counts.
void *message_buffer(Cluster *cluster, int64_t bytes, Arena *arena, Error *error);

// Whether the transfer's target layout cuts through elements that are combined together.
bool transfer_cuts_groups(const Transfer *transfer);
