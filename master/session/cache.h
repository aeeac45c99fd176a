// The programs that a session has loaded. Past a bound, the least recently used make way.
//
// A program is specialised to its request, its feeds' types, the variables' types and layouts, and
// every value that the importer probed. The last can be known only by computing them, so each probe
// stays loaded as a guard, which runs again before the program is reused. Other strings, or other
// answers to the guards, mean another import; but often that gives a program that is compiled.
#pragma once

#include "master/session/binding.h"

typedef struct ProgramCache ProgramCache;

typedef struct {
    const LoadedProgram *probe;
    const Tensor *expected;
} Guard;

// Reference-counted, so that one in use outlasts its place in the cache.
typedef struct {
    Arena *arena;
    const char *key;
    LIST(Guard) guards;
    bool guards_read_variables;
    const LoadedProgram *program;
    FileUse files; // one that touches any is not cached
} Specialisation;

enum {
    CACHED_PROGRAMS = 32
};

// Borrows all three. `private_container` may be NULL.
ProgramCache *cache_create(const Model *model, const Runtime *runtime,
                           const char *private_container);
void cache_seed(ProgramCache *cache, uint64_t entropy); // as session_seed
void cache_free(ProgramCache *cache);

// For a model that has all of the last one's nodes, so that the programs stay right.
void cache_replace_model(ProgramCache *cache, const Model *model);

// Imports a request with the variables as they are now. One that needs a probe, or that writes a
// file, is an error.
Program *cache_import(const ProgramCache *cache, const Request *request, Error *error);

// The program for these feeds and the variables as they are now. NULL on failure.
Specialisation *cache_acquire(ProgramCache *cache, const Request *request, FeedSet *feeds,
                              Error *error);
void specialisation_release(Specialisation *specialisation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Specialisation, specialisation_release)

// For a program that was right for the request until variables were laid out anew, and nothing else
// changed. If they now lie as it takes them, as after its own first step, it is found again.
void cache_follow_moves(ProgramCache *cache, Specialisation *specialisation,
                        const Request *request);

// Empties the cache, to free the workers' memory. Returns whether it held anything.
bool cache_clear(ProgramCache *cache);

// The iterators of its imports.
struct DataHost *cache_data(const ProgramCache *cache);

// How many programs it has had to import and compile.
int64_t cache_misses(const ProgramCache *cache);
