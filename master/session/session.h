// A model on a cluster, with its variables and its compiled programs. Every request takes this
// path: import, compile, load, run. Use a session only on the thread that gives the workers orders.
#pragma once

#include "master/compile.h"
#include "master/session/request.h"
#include "master/session/variables.h"
#include "worker/worker.h"

typedef struct Session Session;

// Borrows the workers and the model. Free its calls first.
Session *session_create(Workers *workers, const Model *model, const Target *target);
void session_free(Session *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Session, session_free)

// Before its first request: what its random ops use if they have no seed. It is 0 otherwise.
void session_seed(Session *session, uint64_t entropy);

// For a server: sessions that join one runtime share variables, constants and compiled programs.
// Each keeps to itself what TensorFlow does, such as the state of its random ops.
typedef struct Runtime Runtime;

Runtime *runtime_new(Workers *workers, const Target *target);
void runtime_free(Runtime *runtime); // after its sessions
uint64_t runtime_variables_version(const Runtime *runtime);
void runtime_clear_container(Runtime *runtime, const char *container); // as variables_clear

// A request fails with ERROR_UNAVAILABLE, and changes nothing, while a step that has paused has its
// variables. It is worth another try once this number has changed. See claims.h.
uint64_t runtime_openings(const Runtime *runtime);

// It has no model until it is given one. Each later one has all of the last one's nodes.
Session *session_join(Runtime *runtime);
void session_replace_model(Session *session, const Model *model);

// Frees the cached programs. Returns whether there were any.
bool session_forget_programs(Session *session);

// For checkpoints. Programs may hold a variable at rest as a constant, so forget them after giving
// one another value.
VariableStore *session_variables(const Session *session);
Workers *session_workers(const Session *session);

// As cache_import.
Program *session_import(const Session *session, const Request *request, Error *error);

// Whether a request has failed with ERROR_UNAVAILABLE, since the last call, because an iterator was
// slow to find an element while others waited. Another try goes on with the search.
bool session_gave_way(Session *session);

// How many times a request has had to compile its program.
int64_t session_compilations(const Session *session);

// A request that is ready to run, any number of times, on the same feeds.
typedef struct Call Call;

// Finds or compiles the program, and puts the feeds on the workers. Borrows the request.
Call *session_prepare(Session *session, const Request *request, Error *error);
void call_free(Call *call);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Call, call_free)

// Runs one step. That is a single order to the workers, unless a variable has changed its type or
// layout, or a shape depends on a variable that has been written: then the cache is asked again.
bool call_run(Call *call, Error *error);

// Whether its step changes a variable other than those that Shoal keeps for random ops.
bool call_trains(const Call *call);

// A fetch's shape, with its capacity where a size depends on data.
Dims call_fetch_shape(const Call *call, int fetch);

// Whether the latest step has changed the variables, even if writing a file then failed.
bool call_has_stepped(const Call *call);

// After a step that succeeded: one of the request's fetches, in memory or as a .npy file.
const Tensor *call_fetch(const Call *call, int fetch, Arena *arena, Error *error);
bool call_save(const Call *call, int fetch, const char *path, Error *error);

// Makes a fetch the type and source of a later request's feed, which lasts until `arena` is freed.
// A tensor with a fixed shape stays on the workers. It cannot be fetched afterwards.
bool call_take_fetch(Call *call, int fetch, Arena *arena, Feed *feed, Error *error);

// In place of call_fetch, for a fetch of strings. They last until the call runs again or is freed.
bool call_fetches_strings(const Call *call, int fetch);
const Strings *call_fetch_strings(const Call *call, int fetch, Arena *arena, Error *error);
