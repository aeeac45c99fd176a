// Arenas hold the small objects of a graph or a plan, and free them all at once. Like GLib's
// allocator they do not fail, so anything whose size a user controls belongs in a Tensor.
#pragma once

#include "common/base/error.h"

#include <glib.h>
#include <stddef.h>

typedef struct Arena Arena;

Arena *arena_create(void);
void arena_free(Arena *arena);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Arena, arena_free)

// Zeroed and aligned for any type. Never NULL, even for no bytes.
void *arena_allocate(Arena *arena, size_t bytes) __attribute__((returns_nonnull));
void *arena_copy(Arena *arena, const void *data, size_t bytes) __attribute__((returns_nonnull));
char *arena_printf(Arena *arena, const char *format, ...) PRINTF_LIKE(2);

// Calls release(object) when the arena is freed, latest first.
void arena_adopt(Arena *arena, void *object, void (*release)(void *));

#define ARENA_NEW(arena, T) ((T *)arena_allocate((arena), sizeof(T)))
#define ARENA_ARRAY(arena, T, count) ((T *)arena_allocate((arena), sizeof(T) * (size_t)(count)))

// A list that grows inside an arena. All zeros is the empty list.
#define LIST(T)                                                                                    \
    struct {                                                                                       \
        T *at;                                                                                     \
        int count;                                                                                 \
        int capacity;                                                                              \
    }

// `item` must not itself change the list.
#define LIST_PUSH(arena, list, item)                                                               \
    ((list)->at =                                                                                  \
         arena_grow((arena), (list)->at, sizeof *(list)->at, (list)->count, &(list)->capacity),    \
     (list)->at[(list)->count] = (item), (void)(list)->count++)

// LIST_PUSH's helper: returns `items`, moved if there was no room for one more.
void *arena_grow(Arena *arena, void *items, size_t item_bytes, int count, int *capacity)
    __attribute__((returns_nonnull));
