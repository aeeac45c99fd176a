// Regular expressions. TensorFlow's are RE2's, whose syntax is nearly a subset of PCRE2's.
#include "master/ops/host.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    GROUPS = 10, // that a rewrite can name, the whole match among them
    MESSAGE_BYTES = 200,
    MANY_STRINGS = 200, // which repay the making of machine code
};

typedef struct {
    Op *op;
    pcre2_code *code;
    pcre2_match_data *match;
} Pattern;

static void fail_with_code(Op *op, ErrorCode code, const char *what, int cause) {
    PCRE2_UCHAR message[MESSAGE_BYTES];
    pcre2_get_error_message(cause, message, sizeof message);
    build_failure(op->b, code, "%s: %s", what, (const char *)message);
}

// The static ops have as attributes what the others have as inputs.
static Bytes argument(Op *op, int input, const char *name) {
    return op->inputs.count > 1 ? op_input_text(op, input) : op_bytes(op, name);
}

static Pattern compile_pattern(Op *op, uint32_t options) {
    Bytes text = argument(op, 1, "pattern");
    int cause;
    PCRE2_SIZE offset;
    options |= PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C;
    Pattern pattern = {
        op, pcre2_compile((PCRE2_SPTR)text.data, text.length, options, &cause, &offset, NULL),
        pcre2_match_data_create(GROUPS, NULL)};
    arena_adopt(op->arena, pattern.match, (GDestroyNotify)pcre2_match_data_free);
    if (pattern.code)
        arena_adopt(op->arena, pattern.code, (GDestroyNotify)pcre2_code_free);
    else
        fail_with_code(op, ERROR_INVALID, "the pattern is invalid", cause);
    if (pattern.code && strings_count(op_input_strings(op, 0)) >= MANY_STRINGS)
        pcre2_jit_compile(pattern.code, PCRE2_JIT_COMPLETE);
    return pattern;
}

static bool find_match(const Pattern *pattern, Bytes text, size_t from) {
    int found = pcre2_match(pattern->code, (PCRE2_SPTR)text.data, text.length, from, 0,
                            pattern->match, NULL);
    if (found == PCRE2_ERROR_JIT_STACKLIMIT)
        found = pcre2_match(pattern->code, (PCRE2_SPTR)text.data, text.length, from, PCRE2_NO_JIT,
                            pattern->match, NULL);
    if (found < 0 && found != PCRE2_ERROR_NOMATCH)
        fail_with_code(pattern->op, ERROR_EXHAUSTED, "the pattern backtracks too much", found);
    return found >= 0;
}

static Value *lower_full_match(Op *op) {
    const Strings *x = op_input_strings(op, 0);
    Pattern pattern = compile_pattern(op, PCRE2_ANCHORED | PCRE2_ENDANCHORED);
    Tensor *answers = op_new_tensor(op, DTYPE_BOOL, x->shape);
    const PCRE2_SIZE *span = pcre2_get_ovector_pointer(pattern.match);
    for (int64_t i = 0; answers && !op->b->failed && i < strings_count(x); i++)
        ((uint8_t *)answers->data)[i] =
            find_match(&pattern, x->at[i], 0) && span[0] == 0 && span[1] == x->at[i].length;
    return host_result(op, answers);
}

// \0 to \9 stand for the groups, and \\ for a backslash.
static void append_rewrite(const Pattern *pattern, Bytes rewrite, Bytes text, GString *result) {
    const PCRE2_SIZE *spans = pcre2_get_ovector_pointer(pattern->match);
    uint32_t groups = 0;
    pcre2_pattern_info(pattern->code, PCRE2_INFO_CAPTURECOUNT, &groups);
    for (size_t i = 0; i < rewrite.length; i++) {
        if (rewrite.data[i] != '\\' || rewrite.data[++i] == '\\') {
            g_string_append_c(result, rewrite.data[i]);
            continue;
        }
        ptrdiff_t group = g_ascii_digit_value(rewrite.data[i]);
        if (!op_require(pattern->op, group >= 0 && group <= groups,
                        "a backslash in 'rewrite' must precede another, or a group's number"))
            return;
        const PCRE2_SIZE *span = spans + 2 * group;
        if (span[0] != PCRE2_UNSET && span[0] <= span[1])
            g_string_append_len(result, text.data + span[0], (gssize)(span[1] - span[0]));
    }
}

static void replace(const Pattern *pattern, Bytes rewrite, bool all, Bytes text, GString *result) {
    const PCRE2_SIZE *span = pcre2_get_ovector_pointer(pattern->match);
    size_t copied = 0, from = 0;
    bool any = false;
    while ((all || !any) && from <= text.length && find_match(pattern, text, from)) {
        size_t start = CLAMP(span[0], copied, span[1]), end = span[1];
        // An empty match does not count right after another match.
        if (!any || end > copied) {
            g_string_append_len(result, text.data + copied, (gssize)(start - copied));
            append_rewrite(pattern, rewrite, text, result);
            copied = end;
            any = true;
        }
        from = end + (start == end);
        while (from < text.length && (text.data[from] & 0xc0) == 0x80)
            from++;
    }
    g_string_append_len(result, text.data + copied, (gssize)(text.length - copied));
}

static Value *lower_replace(Op *op) {
    const Strings *x = op_input_strings(op, 0);
    Pattern pattern = compile_pattern(op, 0);
    Bytes rewrite = argument(op, 2, "rewrite");
    bool all = op_flag(op, "replace_global");
    Strings *results = op_new_strings(op, x->shape);
    g_autoptr(GString) text = g_string_new("");
    for (int64_t i = 0; results && !op->b->failed && i < strings_count(x); i++) {
        replace(&pattern, rewrite, all, x->at[i], g_string_truncate(text, 0));
        results->at[i] = op_keep_text(op, text);
    }
    return op_output_strings(op, results);
}

const OpSpec pattern_ops[] = {
    {"RegexFullMatch", "input pattern", "output", "", lower_full_match},
    {"RegexReplace", "input pattern rewrite", "output", "replace_global=true", lower_replace},
    {"StaticRegexFullMatch", "input", "output", "pattern", lower_full_match},
    {"StaticRegexReplace", "input", "output", "pattern rewrite replace_global=true", lower_replace},
    {NULL},
};
