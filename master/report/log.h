// The records of `shoal log fetch`. Release each text with g_free.
#pragma once

#include "common/events/event.h"

char *log_to_text(const Events *log);

// An object on each line.
char *log_to_json(const Events *log);

// "worker 2", "all" or "outside".
typedef struct {
    char text[sizeof "worker 2147483647"];
} RankText;

RankText rank_text(int rank);
