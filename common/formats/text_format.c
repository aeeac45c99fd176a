// The text is turned into the wire format, which protobuf-c then unpacks.
#include "common/formats/text_format.h"

#include "common/base/suggest.h"
#include "common/formats/text_tokens.h"

#include <errno.h>
#include <string.h>

typedef ProtobufCMessageDescriptor Message;
typedef ProtobufCFieldDescriptor Field;

enum {
    LENGTH_BYTES = 5, // a length is padded to this, so that it can be filled in afterwards
    SNIFFED_BYTES = 4096,
    LONGEST_WORD = 128,
    ANY_TYPE_URL = 1,
    ANY_VALUE = 2,
};

// A NULL message or field below is one that is passed over.
typedef struct {
    Tokens tokens;
    const TextSchema *schema;
    GString *wire;
    int depth;
} Parser;

typedef struct {
    const char *where;
    char text[LONGEST_WORD + 1];
} Word;

static bool take_word(Parser *parser, const char *what, Word *word) {
    Bytes bytes = tokens_word(&parser->tokens);
    *word = (Word){bytes.data};
    if (bytes.length == 0 || bytes.length > LONGEST_WORD)
        return tokens_expected(&parser->tokens, bytes.data, what);
    memcpy(word->text, bytes.data, bytes.length);
    return true;
}

static void put_varint(Parser *parser, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        g_string_append_c(parser->wire, (char)(value | 0x80));
    g_string_append_c(parser->wire, (char)value);
}

static void put_number(Parser *parser, const Field *field, uint64_t bits, int fixed_bytes) {
    ProtobufCWireType type = fixed_bytes == 0   ? PROTOBUF_C_WIRE_TYPE_VARINT
                             : fixed_bytes == 4 ? PROTOBUF_C_WIRE_TYPE_32BIT
                                                : PROTOBUF_C_WIRE_TYPE_64BIT;
    put_varint(parser, field->id << 3 | type);
    if (fixed_bytes == 0)
        put_varint(parser, bits);
    else
        g_string_append_len(parser->wire, (const char *)&bits, fixed_bytes);
}

// Returns where the payload starts.
static size_t open_payload(Parser *parser, uint32_t id) {
    put_varint(parser, id << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    return g_string_set_size(parser->wire, parser->wire->len + LENGTH_BYTES)->len;
}

static void close_payload(Parser *parser, size_t start) {
    size_t length = parser->wire->len - start;
    for (int i = 0; i < LENGTH_BYTES; i++)
        parser->wire->str[start - LENGTH_BYTES + i] =
            (char)((length >> 7 * i & 0x7f) | (i < LENGTH_BYTES - 1 ? 0x80 : 0));
}

static bool put_real(Parser *parser, const Field *field, bool negative, const Word *word) {
    char *end = NULL;
    double value = g_ascii_strtod(word->text, &end) * (negative ? -1 : 1);
    if (end == word->text || (*end && g_ascii_strcasecmp(end, "f") != 0))
        return tokens_expected(&parser->tokens, word->where, "a number");
    float narrow = (float)value;
    uint64_t bits = 0;
    int bytes = field->type == PROTOBUF_C_TYPE_FLOAT ? sizeof narrow : sizeof value;
    memcpy(&bits, bytes == sizeof narrow ? (const void *)&narrow : &value, (size_t)bytes);
    put_number(parser, field, bits, bytes);
    return true;
}

// Our schemas have no zigzag or fixed-width integers.
static bool put_integer(Parser *parser, const Field *field, bool negative, const Word *word) {
    bool is_wide = field->type == PROTOBUF_C_TYPE_INT64 || field->type == PROTOBUF_C_TYPE_UINT64;
    bool is_signed = field->type != PROTOBUF_C_TYPE_UINT32 && field->type != PROTOBUF_C_TYPE_UINT64;
    uint64_t highest = (is_wide ? UINT64_MAX : UINT32_MAX) >> is_signed;
    char *end = NULL;
    errno = 0;
    uint64_t magnitude = g_ascii_strtoull(word->text, &end, 0);
    if (*end)
        return tokens_expected(&parser->tokens, word->where, "a whole number");
    if (errno != 0 || magnitude > (!negative ? highest : is_signed ? highest + 1 : 0))
        return tokens_fail(&parser->tokens, word->where, "this number is out of range for '%s'",
                           field->name);
    put_number(parser, field, negative ? -magnitude : magnitude, 0);
    return true;
}

static bool put_boolean(Parser *parser, const Field *field, const Word *word) {
    static const char *const spellings[] = {"false", "true", "False", "True", "f", "t", "0", "1"};
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        if (strcmp(word->text, spellings[i]) == 0) {
            put_number(parser, field, i % 2, 0);
            return true;
        }
    }
    return tokens_expected(&parser->tokens, word->where, "true or false");
}

static bool unknown(Parser *parser, const Word *word, const char *owner, const char *what,
                    const Suggestion *nearest) {
    return tokens_fail(&parser->tokens, word->where, "%s has no %s '%s'%s%s%s", owner, what,
                       word->text, nearest->best ? "; did you mean '" : "",
                       nearest->best ? nearest->best : "", nearest->best ? "'?" : "");
}

static bool put_enumerator(Parser *parser, const Field *field, const Word *word) {
    const ProtobufCEnumDescriptor *values = field->descriptor;
    const ProtobufCEnumValue *value =
        protobuf_c_enum_descriptor_get_value_by_name(values, word->text);
    if (value) {
        put_number(parser, field, (uint64_t)value->value, 0);
        return true;
    }
    Suggestion nearest = {.typed = word->text};
    for (unsigned i = 0; i < values->n_values; i++)
        suggestion_offer(&nearest, values->values[i].name);
    return unknown(parser, word, values->short_name, "value", &nearest);
}

static bool parse_scalar(Parser *parser, const Field *field) {
    bool negative = tokens_accept(&parser->tokens, '-');
    Word word;
    if (!take_word(parser, "a number or a name", &word))
        return false;
    if (!field)
        return true;
    if (field->type == PROTOBUF_C_TYPE_FLOAT || field->type == PROTOBUF_C_TYPE_DOUBLE)
        return put_real(parser, field, negative, &word);
    if (field->type == PROTOBUF_C_TYPE_BOOL)
        return negative ? tokens_expected(&parser->tokens, word.where - 1, "true or false")
                        : put_boolean(parser, field, &word);
    if (field->type == PROTOBUF_C_TYPE_ENUM && !negative && !g_ascii_isdigit(word.text[0]))
        return put_enumerator(parser, field, &word);
    return put_integer(parser, field, negative, &word);
}

static bool parse_fields(Parser *parser, const Message *message, int closing);

static bool parse_nested(Parser *parser, const Message *message) {
    Tokens *tokens = &parser->tokens;
    int opening = tokens_peek(tokens);
    const char *where = tokens->at;
    if (opening != '{' && opening != '<')
        return tokens_expected(tokens, where, "'{'");
    if (++parser->depth > PROTOBUF_MAX_DEPTH)
        return tokens_fail(tokens, where, "messages are nested more than %d deep",
                           PROTOBUF_MAX_DEPTH);
    tokens->at++;
    char closing = opening == '{' ? '}' : '>';
    if (!parse_fields(parser, message, closing))
        return false;
    parser->depth--;
    return tokens_accept(tokens, closing) ||
           tokens_fail(tokens, where, "the file ends before this '%c' is closed", opening);
}

static bool parse_value(Parser *parser, const Field *field) {
    int first = tokens_peek(&parser->tokens);
    bool is_message = field ? field->type == PROTOBUF_C_TYPE_MESSAGE : first == '{' || first == '<';
    bool is_text =
        field ? field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_BYTES
              : first == '"' || first == '\'';
    if (!is_message && !is_text)
        return parse_scalar(parser, field);
    size_t before = parser->wire->len;
    size_t start = open_payload(parser, field ? field->id : 0);
    if (!(is_text ? tokens_string(&parser->tokens, parser->wire)
                  : parse_nested(parser, field ? field->descriptor : NULL)))
        return false;
    close_payload(parser, start);
    if (!field)
        g_string_truncate(parser->wire, before);
    return true;
}

static bool parse_values(Parser *parser, const Field *field) {
    Tokens *tokens = &parser->tokens;
    if (!tokens_accept(tokens, ':') && field && field->type != PROTOBUF_C_TYPE_MESSAGE)
        return tokens_expected(tokens, tokens->at, "':'");
    if ((field && field->label != PROTOBUF_C_LABEL_REPEATED) || !tokens_accept(tokens, '['))
        return parse_value(parser, field);
    if (tokens_accept(tokens, ']'))
        return true;
    do {
        if (!parse_value(parser, field))
            return false;
    } while (tokens_accept(tokens, ','));
    return tokens_accept(tokens, ']') || tokens_expected(tokens, tokens->at, "',' or ']'");
}

// After the bracket of "[host/package.Message] { ... }".
static bool parse_any(Parser *parser, const Message *any) {
    Tokens *tokens = &parser->tokens;
    if (any && strcmp(any->short_name, "Any") != 0)
        return tokens_expected(tokens, tokens->at - 1, "a field's name");
    Word type;
    do {
        if (!take_word(parser, "a type's name", &type))
            return false;
    } while (tokens_accept(tokens, '/'));
    if (!tokens_accept(tokens, ']'))
        return tokens_expected(tokens, tokens->at, "']'");
    const Message *wanted = parser->schema->in_any;
    if (!any || !wanted || strcmp(type.text, wanted->name) != 0)
        return parse_values(parser, NULL);
    size_t start = open_payload(parser, ANY_TYPE_URL);
    g_string_append_printf(parser->wire, "/%s", wanted->name);
    close_payload(parser, start);
    return parse_values(
        parser, &(Field){.id = ANY_VALUE, .type = PROTOBUF_C_TYPE_MESSAGE, .descriptor = wanted});
}

static bool check_unused(Parser *parser, const Message *message, const Word *name) {
    g_autofree char *listed = g_strdup_printf(" %s.%s ", message->short_name, name->text);
    if (strstr(parser->schema->unused_fields, listed))
        return true;
    Suggestion nearest = {.typed = name->text};
    for (unsigned i = 0; i < message->n_fields; i++)
        suggestion_offer(&nearest, message->fields[i].name);
    return unknown(parser, name, message->short_name, "field", &nearest);
}

// `given` has a bit for each field so far that cannot be given with it. The members of a oneof lie
// at one offset.
static bool note_given(Parser *parser, const Message *message, const Field *field, const Word *name,
                       uint64_t *given) {
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return true;
    for (unsigned i = 0; i < MIN(message->n_fields, 64); i++) {
        const Field *other = &message->fields[i];
        if (*given >> i & 1 && other->offset == field->offset)
            return tokens_fail(&parser->tokens, name->where, "this %s has '%s' already",
                               message->short_name, other->name);
        *given |= (uint64_t)(other == field) << i;
    }
    return true;
}

static bool parse_field(Parser *parser, const Message *message, uint64_t *given) {
    if (tokens_accept(&parser->tokens, '['))
        return parse_any(parser, message);
    Word name;
    if (!take_word(parser, "a field's name", &name))
        return false;
    const Field *field =
        message ? protobuf_c_message_descriptor_get_field_by_name(message, name.text) : NULL;
    if (message && !(field ? note_given(parser, message, field, &name, given)
                           : check_unused(parser, message, &name)))
        return false;
    return parse_values(parser, field);
}

// Stops before `closing`, or at the end.
static bool parse_fields(Parser *parser, const Message *message, int closing) {
    Tokens *tokens = &parser->tokens;
    uint64_t given = 0;
    while (tokens_peek(tokens) != closing && tokens_peek(tokens) >= 0) {
        if (!parse_field(parser, message, &given))
            return false;
        if (!tokens_accept(tokens, ','))
            tokens_accept(tokens, ';');
    }
    return true;
}

bool looks_like_text(Bytes contents) {
    for (size_t i = 0; i < MIN(contents.length, SNIFFED_BYTES); i++)
        if ((unsigned char)contents.data[i] < ' ' && !g_ascii_isspace(contents.data[i]))
            return false;
    return contents.length > 0;
}

void *protobuf_parse_text(Arena *arena, const TextSchema *schema, Bytes text, Error *error) {
    static const char byte_order_mark[] = {'\xef', '\xbb', '\xbf'};
    size_t mark = sizeof byte_order_mark;
    if (text.length >= mark && memcmp(text.data, byte_order_mark, mark) == 0)
        text = (Bytes){text.data + mark, text.length - mark};
    g_autoptr(GString) wire = g_string_new("");
    Parser parser = {{text, text.data, error}, schema, wire, .depth = 1};
    if (!parse_fields(&parser, schema->root, -1))
        return NULL;
    return protobuf_unpack(arena, schema->root, wire->str, wire->len, error);
}
