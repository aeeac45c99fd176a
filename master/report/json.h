// What the reports add to cJSON.
#pragma once

#include <cJSON.h>

// NULL gives null. Bytes that are not UTF-8 become replacement characters.
void json_add_text(cJSON *object, const char *key, const char *text);

cJSON *json_append_object(cJSON *list);

// Deletes the item, and gives its text and a line break. Release with g_free.
char *json_finish(cJSON *item, cJSON_bool indented);
