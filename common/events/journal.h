// The latest events, within a bound on memory. Any thread may use it.
#pragma once

#include "common/events/event.h"

typedef struct Journal Journal;

// It takes memory only as it fills. When it is full, the older half is dropped.
Journal *journal_create(size_t most_bytes);
void journal_free(Journal *journal);

// Copies the event's texts, of which any may be NULL. Very long ones are cut.
void journal_add(Journal *journal, const Event *event);

// Forgets the events and the count of drops.
void journal_clear(Journal *journal);

void journal_count(Journal *journal, int64_t *events, int64_t *dropped);

typedef struct {
    bool all;
    const int64_t *steps; // otherwise
    size_t step_count;
    bool take; // the events that are read leave the journal
} Selection;

// Appends the count of drops and the selected events, oldest first, in a form that only
// journal_unpack of the same build reads.
void journal_pack(Journal *journal, const Selection *selection, GByteArray *packed);

// Adds packed events to a list, with `shift` added to their starts. Their texts stay where they
// are.
void journal_unpack(const void *packed, size_t bytes, int64_t shift, Arena *arena, Events *events);
