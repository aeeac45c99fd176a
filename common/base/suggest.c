#include "common/base/suggest.h"

#include <glib.h>
#include <string.h>

enum {
    LONGEST_NAME = 1024
};

static size_t edit_distance(const char *a, const char *b) {
    size_t row[LONGEST_NAME + 1];
    size_t length = strlen(b);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; a[i]; i++) {
        size_t diagonal = row[0];
        row[0] = i + 1;
        for (size_t j = 0; j < length; j++) {
            size_t changed = diagonal + (g_ascii_tolower(a[i]) != g_ascii_tolower(b[j]));
            diagonal = row[j + 1];
            row[j + 1] = MIN(changed, MIN(row[j], row[j + 1]) + 1);
        }
    }
    return row[length];
}

void suggestion_offer(Suggestion *suggestion, const char *candidate) {
    size_t length = strlen(suggestion->typed);
    if (length > LONGEST_NAME || strlen(candidate) > LONGEST_NAME)
        return;
    size_t plausible = length / 3 + 1;
    size_t distance = edit_distance(suggestion->typed, candidate);
    // A name typed without its scope is as near as the most distant plausible slip.
    if (length > 2 && strstr(candidate, suggestion->typed))
        distance = MIN(distance, plausible);
    if (distance <= plausible && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}
