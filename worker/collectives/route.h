// The ways by which a transfer can travel. Each is planned once, in an arena, and run many times.
#pragma once

#include "worker/collectives/link.h"

// Any transfer, by MPI messages within a team. A large all-reduce is a reduce-scatter and then an
// all-gather, so each rank sends about twice the tensor, however many they are.
typedef struct MessageRoute MessageRoute;

MessageRoute *message_route_create(Cluster *cluster, Team team, const Transfer *transfer,
                                   Arena *arena, Error *error);
void message_route_start(MessageRoute *route, void *source, void *target, int tag);
void message_route_finish(MessageRoute *route);

// A partial tensor in the shared window. The ranks of a host combine it where it lies, a slice
// each, and messages carry only the hosts' results.
typedef struct WindowRoute WindowRoute;

WindowRoute *window_route_create(Cluster *cluster, const Transfer *transfer, Arena *arena,
                                 Error *error);
void window_route_run(WindowRoute *route, char *source, char *target, int tag);

// Small all-reduces, packed together. They travel through the mailboxes within a host, and as one
// message between each pair of hosts.
typedef struct Bundle Bundle;

// How many of the leading transfers fit in a bundle; perhaps none.
int bundle_capacity(const Transfer *transfers, int count);

Bundle *bundle_create(Cluster *cluster, const Transfer *transfers, int count, Arena *arena,
                      Error *error);
void bundle_start(Bundle *bundle, void *const *sources, int tag);
void bundle_finish(Bundle *bundle, void *const *targets);

// The type of a partial tensor as [groups, elements of a group], in which any rows can be
// combined apart from the rest. Lists of top-k keep their two axes.
Type type_as_groups(Type type, Combiner combiner);

// A split of that type's rows, in shards that are worth a message or a cache line of their own.
Layout layout_of_slices(Type groups);
