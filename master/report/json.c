#include "master/report/json.h"

#include <glib.h>

void json_add_text(cJSON *object, const char *key, const char *text) {
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
    cJSON_AddItemToObject(object, key, valid ? cJSON_CreateString(valid) : cJSON_CreateNull());
}

void json_add_integer(cJSON *object, const char *key, int64_t value) {
    char digits[sizeof "-9223372036854775808"];
    g_snprintf(digits, sizeof digits, "%" G_GINT64_FORMAT, value);
    cJSON_AddRawToObject(object, key, digits);
}

cJSON *json_append_object(cJSON *list) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(list, object);
    return object;
}

char *json_finish(cJSON *item, cJSON_bool indented) {
    char *printed = indented ? cJSON_Print(item) : cJSON_PrintUnformatted(item);
    char *text = g_strconcat(printed, "\n", NULL);
    cJSON_free(printed);
    cJSON_Delete(item);
    return text;
}
