#include "master/ops/signature.h"

#include <string.h>

static void take_until(const char **text, const char *stops, char *into, size_t room) {
    size_t length = strcspn(*text, stops);
    *(char *)mempcpy(into, *text, MIN(length, room - 1)) = '\0';
    *text += length;
}

bool next_word(const char **list, Word *word) {
    const char *at = *list + strspn(*list, " ");
    if (!*at)
        return false;
    word->is_reference = *at == '&';
    at += word->is_reference;
    take_until(&at, " *=", word->name, sizeof word->name);
    word->separator = *at == '*' || *at == '=' ? *at++ : '\0';
    take_until(&at, " ", word->detail, sizeof word->detail);
    *list = at;
    return true;
}

int find_word(const char *list, const char *name, Word *word) {
    size_t length = strlen(name);
    for (int position = 0; *(list += strspn(list, " ")); position++, list = strchrnul(list, ' ')) {
        const char *own = list + (*list == '&');
        if (*own == *name && strncmp(own, name, length) == 0 && strchr(" *=", own[length]))
            return next_word(&list, word) ? position : -1;
    }
    return -1;
}

int argument_length(Op *op, const Word *argument) {
    if (argument->separator != '*')
        return 1;
    if (!argument->detail[0])
        return ANY_COUNT;
    const AttrValue *value = attr_map_find(&op->attributes, argument->detail);
    Word listed;
    int64_t length = 0;
    if (value && value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_I) {
        length = value->i;
    } else if (value && value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_LIST) {
        const Tensorflow__AttrValue__ListValue *list = value->list;
        length = (int64_t)(list->n_type + list->n_i + list->n_shape + list->n_s);
    } else if (find_word(op->spec->attributes, argument->detail, &listed) >= 0 &&
               listed.separator) {
        length = g_ascii_strtoll(listed.detail, NULL, 10);
    } else if (!value) {
        op_fail(op, "the attribute '%s' is missing", argument->detail);
    }
    bool fits = op_require(op, length >= 0 && length <= MAX_LIST_LENGTH,
                           "the attribute '%s' must be between 0 and %d", argument->detail,
                           MAX_LIST_LENGTH);
    return fits ? (int)length : 0;
}

int arguments_length(Op *op, const char *list) {
    int total = 0;
    for (Word word; next_word(&list, &word);) {
        int length = argument_length(op, &word);
        if (length == ANY_COUNT)
            return ANY_COUNT;
        total += length;
    }
    return total;
}

int output_position(Op *op, const char *name) {
    const char *list = op->spec->outputs;
    int position = 0;
    for (Word word; next_word(&list, &word); position += argument_length(op, &word))
        if (strcmp(word.name, name) == 0)
            return position;
    return -1;
}
