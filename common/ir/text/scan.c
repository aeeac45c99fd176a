#include "common/ir/text/scan.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    QUOTED_CHARACTERS = 24 // of the text at fault, in a message
};

char scan_peek(Scanner *scanner) {
    while (*scanner->at == ' ' || *scanner->at == '\t' || *scanner->at == '\r')
        scanner->at++;
    if (*scanner->at == '#')
        scanner->at += strcspn(scanner->at, "\n");
    return *scanner->at;
}

bool scan_accept(Scanner *scanner, char symbol) {
    if (scan_peek(scanner) != symbol)
        return false;
    scanner->at++;
    return true;
}

static size_t next_word_length(Scanner *scanner) {
    scan_peek(scanner);
    size_t length = 0;
    while (g_ascii_isalnum(scanner->at[length]) || scanner->at[length] == '_')
        length++;
    return length;
}

bool scan_accept_word(Scanner *scanner, const char *word) {
    if (scan_peek(scanner) != word[0])
        return false;
    size_t length = next_word_length(scanner);
    if (length != strlen(word) || memcmp(scanner->at, word, length) != 0)
        return false;
    scanner->at += length;
    return true;
}

bool scan_expected(Scanner *scanner, const char *what) {
    char next = scan_peek(scanner);
    if (next == '\0' || next == '\n')
        return FAIL(scanner->error, ERROR_INVALID, "expected %s, but the %s ends", what,
                    next ? "line" : "text");
    g_autofree char *found =
        g_strndup(scanner->at, MIN(strcspn(scanner->at, "\n"), QUOTED_CHARACTERS));
    g_autofree char *printable = g_strescape(found, "\"");
    return FAIL(scanner->error, ERROR_INVALID, "expected %s at '%s'", what, printable);
}

bool scan_symbol(Scanner *scanner, char symbol) {
    return scan_accept(scanner, symbol) || scan_expected(scanner, (char[]){'\'', symbol, '\'', 0});
}

void scan_skip_empty_lines(Scanner *scanner) {
    while (scan_accept(scanner, '\n'))
        scanner->line++;
}

bool scan_line_end(Scanner *scanner) {
    char next = scan_peek(scanner);
    if (next != '\n' && next != '\0')
        return scan_expected(scanner, "the end of the line");
    scan_skip_empty_lines(scanner);
    return true;
}

bool scan_word(Scanner *scanner, Word *word) {
    size_t length = next_word_length(scanner);
    word->text[0] = '\0';
    if (length == 0 || length >= sizeof word->text)
        return scan_expected(scanner, "a word of at most 63 characters");
    memcpy(word->text, scanner->at, length);
    word->text[length] = '\0';
    scanner->at += length;
    return true;
}

bool scan_choice(Scanner *scanner, const char *const *words, int count, int *choice) {
    for (*choice = 0; *choice < count; ++*choice)
        if (scan_accept_word(scanner, words[*choice]))
            return true;
    g_autoptr(GString) what = g_string_new("one of");
    for (int i = 0; i < count; i++)
        g_string_append_printf(what, "%s %s", i > 0 ? "," : "", words[i]);
    return scan_expected(scanner, what->str);
}

// Reads any 64-bit integer that `dtype` can hold.
static bool scan_integer_of(Scanner *scanner, DType dtype, int base, Scalar *value) {
    bool is_signed = dtype_is(dtype, KIND_SIGNED);
    bool negative = scan_peek(scanner) == '-' && is_signed;
    if (!g_ascii_isdigit(scanner->at[negative]))
        return scan_expected(scanner, "a number");
    char *after;
    errno = 0;
    if (is_signed)
        value->integer = strtoll(scanner->at, &after, base);
    else
        value->bits = strtoull(scanner->at, &after, base);
    if (errno != 0 || scalar_round(dtype, *value).bits != value->bits)
        return scan_expected(scanner, "a number in range");
    scanner->at = after;
    return true;
}

bool scan_integer(Scanner *scanner, int64_t *value) {
    Scalar scalar = {0};
    bool ok = scan_integer_of(scanner, DTYPE_I64, 10, &scalar);
    *value = scalar.integer;
    return ok;
}

bool scan_count(Scanner *scanner, int *value) {
    Scalar scalar = {0};
    if (scan_peek(scanner) == '-')
        return scan_expected(scanner, "a number that is not negative");
    bool ok = scan_integer_of(scanner, DTYPE_I32, 10, &scalar);
    *value = (int)scalar.integer;
    return ok;
}

bool scan_string(Scanner *scanner, const char **text) {
    if (!scan_symbol(scanner, '"'))
        return false;
    const char *end = scanner->at + strcspn(scanner->at, "\"\n");
    char *out = arena_allocate(scanner->arena, (size_t)(end - scanner->at) + 1);
    *text = out;
    while (scanner->at < end) {
        const char *at = scanner->at;
        if (at[0] != '\\') {
            *out++ = *scanner->at++;
            continue;
        }
        if (!g_ascii_isxdigit(at[1]) || !g_ascii_isxdigit(at[2]) || (at[1] == '0' && at[2] == '0'))
            return scan_expected(scanner, "an escape from \\01 to \\ff");
        *out++ = (char)(16 * g_ascii_xdigit_value(at[1]) + g_ascii_xdigit_value(at[2]));
        scanner->at += 3;
    }
    return scan_symbol(scanner, '"');
}

bool scan_dtype(Scanner *scanner, DType *dtype) {
    Word word;
    if (!scan_word(scanner, &word))
        return false;
    *dtype = dtype_from_name(word.text);
    return *dtype != DTYPE_NONE ||
           FAIL(scanner->error, ERROR_INVALID, "there is no dtype '%s'", word.text);
}

bool scan_combiner(Scanner *scanner, Combiner *combiner) {
    Word word;
    if (!scan_word(scanner, &word))
        return false;
    *combiner = combiner_from_name(word.text);
    return *combiner != COMBINE_NONE ||
           FAIL(scanner->error, ERROR_INVALID, "there is no combiner '%s'", word.text);
}

bool scan_dims(Scanner *scanner, Dims *dims) {
    *dims = NO_DIMS;
    if (!scan_symbol(scanner, '['))
        return false;
    if (scan_accept(scanner, ']'))
        return true;
    do {
        if (dims->rank == MAX_RANK)
            return FAIL(scanner->error, ERROR_INVALID, "a list has more than %d entries", MAX_RANK);
        if (!scan_integer(scanner, &dims->at[dims->rank++]))
            return false;
    } while (scan_accept(scanner, ','));
    return scan_symbol(scanner, ']');
}

bool scan_type(Scanner *scanner, Type *type) {
    return scan_dtype(scanner, &type->dtype) && scan_dims(scanner, &type->shape) &&
           type_check(*type, scanner->error);
}

static bool scan_element(Scanner *scanner, DType dtype, void *element) {
    Scalar value = {0};
    bool as_bits = scan_peek(scanner) == '0' && scanner->at[1] == 'x';
    if (as_bits && dtype != DTYPE_BOOL)
        dtype = dtype_find(KIND_UNSIGNED, dtype_bytes(dtype));
    if (dtype_is(dtype, KIND_FLOAT)) {
        char *after;
        value.real = g_ascii_strtod(scanner->at, &after);
        if (after == scanner->at || g_ascii_isspace(*scanner->at))
            return scan_expected(scanner, "a number");
        scanner->at = after;
    } else if (!scan_integer_of(scanner, dtype, as_bits ? 16 : 10, &value)) {
        return false;
    }
    scalar_store(dtype, element, value);
    return true;
}

static bool scan_listed(Scanner *scanner, Tensor *tensor) {
    DType dtype = dtype_component(tensor->type.dtype);
    int64_t bytes = type_bytes(tensor->type);
    for (int64_t at = 0; at < bytes; at += dtype_bytes(dtype))
        if ((at > 0 && !scan_symbol(scanner, ',')) ||
            !scan_element(scanner, dtype, (char *)tensor->data + at))
            return false;
    return scan_symbol(scanner, '}');
}

static bool scan_encoded(Scanner *scanner, Tensor *tensor) {
    size_t length = strcspn(scanner->at, ">\n");
    g_autofree char *decoded = g_strndup(scanner->at, length);
    gsize bytes = 0;
    if (length > 1)
        g_base64_decode_inplace(decoded, &bytes);
    if (bytes != (gsize)type_bytes(tensor->type))
        return FAIL(scanner->error, ERROR_INVALID, "%zu bytes are not a %s", bytes,
                    type_text(tensor->type).text);
    memcpy(tensor->data, decoded, bytes);
    scanner->at += length;
    return scan_symbol(scanner, '>');
}

bool scan_tensor(Scanner *scanner, const Tensor **tensor) {
    Type type;
    if (!scan_type(scanner, &type))
        return false;
    // Every element takes a character, so a short text cannot ask for much memory.
    if (dims_product(type.shape) > scanner->end - scanner->at)
        return FAIL(scanner->error, ERROR_INVALID, "the text is too short to hold a %s",
                    type_text(type).text);
    Tensor *created = tensor_create(scanner->arena, type, scanner->error);
    *tensor = created;
    if (!created)
        return false;
    if (scan_accept(scanner, '<'))
        return scan_encoded(scanner, created);
    return scan_symbol(scanner, '{') && scan_listed(scanner, created);
}
