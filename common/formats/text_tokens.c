#include "common/formats/text_tokens.h"

#include <stdarg.h>
#include <string.h>

enum {
    QUOTED_CHARACTERS = 30
};

// The next character, whatever it is, or -1 at the end.
static int next(const Tokens *tokens) {
    return tokens->at < tokens->text.data + tokens->text.length ? (unsigned char)*tokens->at : -1;
}

static bool next_is_among(const Tokens *tokens, const char *characters) {
    return next(tokens) > 0 && strchr(characters, next(tokens));
}

int tokens_peek(Tokens *tokens) {
    for (bool in_comment = false; next(tokens) >= 0; tokens->at++) {
        in_comment = (in_comment || next(tokens) == '#') && !next_is_among(tokens, "\r\n");
        if (!in_comment && !next_is_among(tokens, " \t\r\n\v\f"))
            break;
    }
    return next(tokens);
}

bool tokens_accept(Tokens *tokens, char mark) {
    bool found = tokens_peek(tokens) == mark;
    tokens->at += found;
    return found;
}

Bytes tokens_word(Tokens *tokens) {
    tokens_peek(tokens);
    const char *start = tokens->at;
    while (next(tokens) > 0) {
        bool is_exponent_sign = next_is_among(tokens, "+-") && tokens->at > start &&
                                (g_ascii_isdigit(*start) || *start == '.') &&
                                g_ascii_tolower(tokens->at[-1]) == 'e';
        if (!g_ascii_isalnum(*tokens->at) && !next_is_among(tokens, "_.") && !is_exponent_sign)
            break;
        tokens->at++;
    }
    return (Bytes){start, (size_t)(tokens->at - start)};
}

// Returns -1 if there are fewer digits than `least`.
static int64_t take_digits(Tokens *tokens, int base, int least, int most) {
    int64_t value = 0;
    int count = 0;
    for (; count < most && next(tokens) > 0; count++, tokens->at++) {
        int digit = g_ascii_xdigit_value(*tokens->at);
        if (digit < 0 || digit >= base)
            break;
        value = value * base + digit;
    }
    return count < least ? -1 : value;
}

static int64_t take_code_point(Tokens *tokens, int digits) {
    int64_t code = take_digits(tokens, 16, digits, digits);
    if (code >> 10 != 0xd800 >> 10 || next(tokens) != '\\')
        return code;
    tokens->at++;
    if (next(tokens) != 'u')
        return -1;
    tokens->at++;
    int64_t low = take_digits(tokens, 16, 4, 4);
    return low >> 10 == 0xdc00 >> 10 ? 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff)) : -1;
}

// After a backslash.
static bool take_escape(Tokens *tokens, GString *bytes) {
    static const char letters[] = "abfnrtv\\'\"?", meanings[] = "\a\b\f\n\r\t\v\\'\"?";
    int64_t value;
    if (next_is_among(tokens, "uU")) {
        value = take_code_point(tokens, *tokens->at++ == 'u' ? 4 : 8);
        if (value < 0 || !g_unichar_validate((gunichar)value))
            return false;
        g_string_append_unichar(bytes, (gunichar)value);
        return true;
    }
    if (next_is_among(tokens, letters)) {
        value = (unsigned char)meanings[strchr(letters, *tokens->at++) - letters];
    } else if (next_is_among(tokens, "xX")) {
        tokens->at++;
        value = take_digits(tokens, 16, 1, 2);
    } else {
        value = take_digits(tokens, 8, 1, 3);
    }
    g_string_append_c(bytes, (char)value);
    return value >= 0 && value <= UINT8_MAX;
}

static bool take_quoted(Tokens *tokens, GString *bytes) {
    const char *opening = tokens->at++;
    while (next(tokens) != *opening) {
        if (next(tokens) < 0 || next(tokens) == '\n')
            return tokens_fail(tokens, opening, "this string is not closed on its line");
        const char *character = tokens->at++;
        if (*character != '\\')
            g_string_append_c(bytes, *character);
        else if (!take_escape(tokens, bytes))
            return tokens_fail(tokens, character, "this escape is invalid; a backslash is \\\\");
    }
    tokens->at++;
    return true;
}

static bool string_is_next(Tokens *tokens) {
    return tokens_peek(tokens) == '"' || next(tokens) == '\'';
}

bool tokens_string(Tokens *tokens, GString *bytes) {
    if (!string_is_next(tokens))
        return tokens_expected(tokens, tokens->at, "a string in straight quotes");
    while (string_is_next(tokens))
        if (!take_quoted(tokens, bytes))
            return false;
    return true;
}

bool tokens_fail(const Tokens *tokens, const char *where, const char *format, ...) {
    size_t line = 1, column = 1;
    for (const char *at = tokens->text.data; at < where; at++) {
        bool ends_line = *at == '\n' || (*at == '\r' && at + 1 < where && at[1] != '\n');
        bool continues_character = (*at & 0xc0) == 0x80;
        line += ends_line;
        column = ends_line ? 1 : column + !continues_character;
    }
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return FAIL(tokens->error, ERROR_DAMAGED, "line %zu, column %zu: %s", line, column, message);
}

bool tokens_expected(const Tokens *tokens, const char *where, const char *what) {
    Tokens rest = {tokens->text, where};
    if (next(&rest) < 0)
        return tokens_fail(tokens, where, "expected %s, but the file ends", what);
    while (rest.at - where < QUOTED_CHARACTERS && next(&rest) > 0 && !next_is_among(&rest, "\r\n"))
        rest.at++;
    // Some other space or quotation mark looks just like the right one.
    gunichar first = g_utf8_get_char_validated(where, rest.at - where);
    if (*where == '\0')
        first = 0;
    if ((first < ' ' || first > '~') && g_unichar_validate(first))
        return tokens_fail(tokens, where, "expected %s, not the character U+%04X", what, first);
    return tokens_fail(tokens, where, "expected %s, not '%.*s'", what, (int)(rest.at - where),
                       where);
}
