// A loaded program with a tensor for each of its ports: all that a step needs.
#pragma once

#include "master/session/loaded.h"

// A request's feeds on the workers. Each is sent or read once for each layout that is asked for.
typedef struct FeedSet FeedSet;

FeedSet *feeds_create(Workers *workers, const Request *request);
void feeds_free(FeedSet *feeds);

typedef struct Binding Binding;

// Borrows the program and the feeds.
Binding *binding_create(const LoadedProgram *program, FeedSet *feeds, Error *error);
void binding_free(Binding *binding);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Binding, binding_free)

// Runs one step and stores what it assigns. Later steps reuse the earlier ones' output tensors.
bool binding_run(Binding *binding, Error *error);

// A result of the last step, by its position among the fetches, cut to its run-time sizes.
const Tensor *binding_fetch(const Binding *binding, int fetch, Arena *arena, Error *error);
Dims binding_fetch_shape(const Binding *binding, int fetch);
bool binding_fetches_strings(const Binding *binding, int fetch);
const Strings *binding_fetch_strings(const Binding *binding, int fetch, Arena *arena, Error *error);
bool binding_save(const Binding *binding, int fetch, const char *path, Error *error);

// As call_take_fetch.
bool binding_take_fetch(Binding *binding, int fetch, Arena *arena, Feed *feed, Error *error);
