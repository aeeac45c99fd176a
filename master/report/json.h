// What the reports add to cJSON.
#pragma once

#include <cJSON.h>
#include <stdint.h>

// NULL gives null. Bytes that are not UTF-8 become replacement characters.
void json_add_text(cJSON *object, const char *key, const char *text);

// With every digit, which cJSON's own numbers lose.
void json_add_integer(cJSON *object, const char *key, int64_t value);

cJSON *json_append_object(cJSON *list);

// Deletes the item, and gives its text and a line break. Release with g_free.
char *json_finish(cJSON *item, cJSON_bool indented);
