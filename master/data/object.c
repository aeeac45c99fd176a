#include "master/data/object.h"

void *object_create(ObjectKind kind, size_t bytes) {
    Arena *arena = arena_create();
    Object *object = arena_allocate(arena, bytes);
    *object = (Object){kind, 1, arena};
    return object;
}

void *object_retain(void *object) {
    ((Object *)object)->references++;
    return object;
}

void object_release(void *object) {
    Object *head = object;
    if (head && --head->references == 0)
        arena_free(head->arena);
}

void *object_leave(Arena *arena, void *object) {
    arena_adopt(arena, object, object_release);
    return object;
}

void *object_keep(Arena *arena, void *object) {
    return object_leave(arena, object_retain(object));
}

const char *object_kind_text(ObjectKind kind) {
    static const char *const texts[] = {
        [OBJECT_NOTHING] = "resource",     [OBJECT_RUN] = "tensor of variants",
        [OBJECT_SPARSE] = "sparse tensor", [OBJECT_RAGGED] = "ragged tensor",
        [OBJECT_OPTIONAL] = "optional",    [OBJECT_TABLE] = "table",
        [OBJECT_DATASET] = "dataset",      [OBJECT_ITERATOR] = "iterator",
    };
    return texts[kind];
}
