// An entry is its length, the event's numbers, and its three texts, each ended by a zero.
#include "common/events/journal.h"

#include <string.h>

enum {
    NUMBERS_BYTES = offsetof(Event, name),
    HEAD_BYTES = sizeof(uint32_t) + NUMBERS_BYTES,
    TEXT_COUNT = 3,
    LONGEST_TEXT = 1024,
    LONGEST_ENTRY = HEAD_BYTES + TEXT_COUNT * (LONGEST_TEXT + 1),
};

typedef struct {
    uint8_t *data;
    size_t used;
    int64_t count;
} Half;

struct Journal {
    GMutex lock;
    size_t half_bytes;
    Half halves[2]; // the older first
    int64_t dropped;
};

Journal *journal_create(size_t most_bytes) {
    Journal *journal = g_new0(Journal, 1);
    journal->half_bytes = MAX(most_bytes / 2, LONGEST_ENTRY);
    g_mutex_init(&journal->lock);
    return journal;
}

void journal_free(Journal *journal) {
    journal_clear(journal);
    g_mutex_clear(&journal->lock);
    g_free(journal);
}

void journal_clear(Journal *journal) {
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&journal->lock);
    for (int i = 0; i < 2; i++) {
        g_free(journal->halves[i].data);
        journal->halves[i] = (Half){0};
    }
    journal->dropped = 0;
}

void journal_count(Journal *journal, int64_t *events, int64_t *dropped) {
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&journal->lock);
    *events = journal->halves[0].count + journal->halves[1].count;
    *dropped = journal->dropped;
}

static Half *half_with_room(Journal *journal) {
    Half *newer = &journal->halves[1];
    if (newer->used + LONGEST_ENTRY > journal->half_bytes) {
        Half older = journal->halves[0];
        journal->dropped += older.count;
        journal->halves[0] = *newer;
        *newer = (Half){older.data};
    }
    if (!newer->data)
        newer->data = g_malloc(journal->half_bytes);
    return newer;
}

void journal_add(Journal *journal, const Event *event) {
    const char *texts[TEXT_COUNT] = {event->name, event->op, event->detail};
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&journal->lock);
    Half *half = half_with_room(journal);
    uint8_t *entry = half->data + half->used;
    uint32_t length = HEAD_BYTES;
    for (int i = 0; i < TEXT_COUNT; i++) {
        const char *text = texts[i] ? texts[i] : "";
        size_t bytes = strnlen(text, LONGEST_TEXT);
        memcpy(entry + length, text, bytes);
        entry[length + bytes] = 0;
        length += (uint32_t)bytes + 1;
    }
    memcpy(entry, &length, sizeof length);
    memcpy(entry + sizeof length, event, NUMBERS_BYTES);
    half->used += length;
    half->count++;
}

// Returns the entry's length. The event's texts point into the entry.
static uint32_t read_entry(const uint8_t *entry, Event *event) {
    uint32_t length;
    memcpy(&length, entry, sizeof length);
    memcpy(event, entry + sizeof length, NUMBERS_BYTES);
    event->name = (const char *)entry + HEAD_BYTES;
    event->op = event->name + strlen(event->name) + 1;
    event->detail = event->op + strlen(event->op) + 1;
    return length;
}

// `steps` is NULL for all.
static void pack_half(Half *half, GHashTable *steps, bool take, GByteArray *packed) {
    size_t kept = 0;
    for (size_t at = 0, length; at < half->used; at += length) {
        Event event;
        length = read_entry(half->data + at, &event);
        bool selected = !steps || g_hash_table_contains(steps, &event.step);
        if (selected)
            g_byte_array_append(packed, half->data + at, (guint)length);
        if (selected && take) {
            half->count--;
            continue;
        }
        memmove(half->data + kept, half->data + at, length);
        kept += length;
    }
    half->used = kept;
}

void journal_pack(Journal *journal, const Selection *selection, GByteArray *packed) {
    g_autoptr(GHashTable) steps =
        selection->all ? NULL : g_hash_table_new(g_int64_hash, g_int64_equal);
    for (size_t i = 0; steps && i < selection->step_count; i++)
        g_hash_table_add(steps, (void *)&selection->steps[i]);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&journal->lock);
    g_byte_array_append(packed, (const guint8 *)&journal->dropped, sizeof journal->dropped);
    for (int i = 0; i < 2 && (selection->all || selection->step_count > 0); i++)
        pack_half(&journal->halves[i], steps, selection->take, packed);
}

void journal_unpack(const void *packed, size_t bytes, int64_t shift, Arena *arena, Events *events) {
    int64_t dropped;
    memcpy(&dropped, packed, sizeof dropped);
    events->dropped += dropped;
    for (size_t at = sizeof dropped; at < bytes;) {
        Event event;
        at += read_entry((const uint8_t *)packed + at, &event);
        event.start += shift;
        LIST_PUSH(arena, &events->events, event);
    }
}
