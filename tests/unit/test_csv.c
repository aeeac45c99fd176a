// The scanner beside libcsv alone, and the quick numerals beside the C library.
#include "common/formats/csv/decimals.h"
#include "common/formats/csv/scanner.h"
#include "tests/unit/support/suite.h"

#include <math.h>
#include <stdlib.h>

static void note_cell(void *data, size_t length, void *notes) {
    g_string_append_printf(notes, "<%.*s>", (int)length, length ? (const char *)data : "");
}

static void note_row(int terminator G_GNUC_UNUSED, void *notes) {
    g_string_append_c(notes, '$');
}

// It stops at a stray quote.
static void cut_with_libcsv(Bytes text, Punctuation punctuation, Dialect dialect, GString *notes) {
    g_auto(Scanner) configured;
    scanner_init(&configured, punctuation, dialect);
    struct csv_parser *parser = &configured.parser;
    if (dialect == DIALECT_UNQUOTED_RECORD)
        csv_set_quote(parser, 1);
    if (csv_parse(parser, text.data, text.length, note_cell, note_row, notes) == text.length)
        csv_fini(parser, note_cell, note_row, notes);
}

static void cut_with_scanner(Scanner *scanner, Bytes text, int most, GString *notes) {
    Bytes cells[CELLS_AT_ONCE];
    scanner_start(scanner, text);
    for (int count; (count = scanner_next(scanner, cells, most)) > 0;) {
        for (int i = 0; i < count; i++)
            note_cell((void *)cells[i].data, cells[i].length, notes);
        if (scanner->ends_row)
            note_row(0, notes);
        if (scanner->dialect != DIALECT_TABLE && scanner->ends_row)
            return;
    }
}

static GString *random_table(GRand *random) {
    static const char *const pieces[] = {"a",  "12", "word word", ",",        ",",    ",\"q\"",
                                         "\n", ",,", "\r\n",      "\"a,b\",", "\"\"", "\"\n\",",
                                         "\t", " ",  "\r",        "\""};
    GString *text = g_string_new("");
    int kinds = g_rand_int_range(random, 7, G_N_ELEMENTS(pieces) + 1);
    for (int left = g_rand_int_range(random, 1, 70); left > 0; left--)
        g_string_append(text, pieces[g_rand_int_range(random, 0, kinds)]);
    return text;
}

START_TEST(cells_are_those_of_libcsv) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int trial = 0; trial < 30000; trial++) {
        g_autoptr(GString) table = random_table(random);
        g_autofree char *exact = g_memdup2(table->str, table->len);
        Bytes text = {exact, table->len};
        Punctuation punctuation = {trial % 7 ? ',' : '\t', trial % 5 ? '\n' : '\r'};
        g_auto(Scanner) scanner;
        scanner_init(&scanner, punctuation, trial % 3);
        g_autoptr(GString) expected = g_string_new(""), actual = g_string_new("");
        cut_with_libcsv(text, punctuation, scanner.dialect, expected);
        cut_with_scanner(&scanner, text, trial % 2 ? 2 : CELLS_AT_ONCE, actual);
        if (!g_string_equal(expected, actual))
            ck_abort_msg("%d: [%s] gave %s, not %s", trial, table->str, actual->str, expected->str);
    }
}
END_TEST

START_TEST(a_chunk_ends_with_its_last_whole_row) {
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    Punctuation punctuation = {',', '\n'};
    int judged = 0;
    for (int trial = 0; trial < 30000; trial++) {
        g_autoptr(GString) table = random_table(random);
        g_string_replace(table, "\r", "", 0);
        g_string_append_c(table, 'x');
        Bytes text = {table->str, table->len}, cell;
        size_t cut = (size_t)g_rand_int_range(random, 0, (int)text.length), whole = 0;
        g_auto(Scanner) scanner;
        scanner_init(&scanner, punctuation, DIALECT_TABLE);
        scanner_start(&scanner, text);
        while (scanner_next(&scanner, &cell, 1) > 0)
            whole = scanner.ends_row && scanner.offset <= cut ? scanner.offset : whole;
        if (scanner.misquoted)
            continue;
        for (size_t at = whole; at < cut && strchr(" \t\n", text.data[at]); at++) // blank lines
            whole = text.data[at] == '\n' ? at + 1 : whole;
        if (measure_rows((Bytes){text.data, cut}, punctuation) != whole)
            ck_abort_msg("the rows of [%.*s] end at %zu", (int)cut, text.data, whole);
        judged++;
    }
    ck_assert_int_gt(judged, 3000);
}
END_TEST

// Whether it was quick. If so, it must have been right.
static bool agrees_with_strtod(const char *numeral, DType dtype) {
    char text[128], *end;
    memset(text, '7', sizeof text);
    Bytes cell = {text, bytes_put(text, text_bytes(numeral))};
    union {
        float f32;
        double f64;
        int64_t i64;
    } expected = {.i64 = 0}, alone = expected, within = expected;
    if (dtype == DTYPE_F32)
        expected.f32 = strtof(numeral, &end);
    else if (dtype == DTYPE_F64)
        expected.f64 = strtod(numeral, &end);
    else
        expected.i64 = strtoll(numeral, &end, 10);
    int count = decimals_read(&cell, 1, cell, '.', dtype, &alone);
    if (count != decimals_read(&cell, 1, (Bytes){text, sizeof text}, '.', dtype, &within) ||
        (count > 0 && (*end || alone.i64 != expected.i64 || within.i64 != expected.i64)))
        ck_abort_msg("'%s' is misread as %s", numeral, dtype_name(dtype));
    return count > 0;
}

START_TEST(decimals_round_correctly) {
    static const char *const formats[] = {"%.0f", "%.3f", "%.9g", "%.15g", "%.17g", "%.18e"};
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    int trials = 60000, quick = 0;
    for (int trial = 0; trial < trials; trial++) {
        double value = g_rand_double_range(random, -1, 1) * exp10(g_rand_int_range(random, -3, 9));
        if (trial % 5 == 0) // half-way between two floats
            value = ((double)(float)value + nextafterf((float)value, 0)) / 2;
        char numeral[G_ASCII_DTOSTR_BUF_SIZE];
        g_ascii_formatd(numeral, sizeof numeral, formats[trial % G_N_ELEMENTS(formats)], value);
        quick += agrees_with_strtod(numeral, DTYPE_F32) + agrees_with_strtod(numeral, DTYPE_F64);
    }
    ck_assert_int_gt(quick, 2 * trials * 8 / 10);
}
END_TEST

START_TEST(decimals_take_nothing_else) {
    static const char bytes[] = "-+.eE, :/\xb5";
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    int integers = 0;
    for (int trial = 0; trial < 100000; trial++) {
        char numeral[40] = "";
        for (int i = g_rand_int_range(random, 0, trial % 2 ? 8 : 36); i-- > 0;)
            numeral[i] = (char)(g_rand_int_range(random, 0, 7)
                                    ? g_rand_int_range(random, '0', '9' + 1)
                                    : bytes[g_rand_int_range(random, 0, sizeof bytes - 1)]);
        agrees_with_strtod(numeral, DTYPE_F32);
        agrees_with_strtod(numeral, DTYPE_F64);
        integers += agrees_with_strtod(numeral, DTYPE_I64);
    }
    ck_assert_int_gt(integers, 10000);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, cells_are_those_of_libcsv);
    tcase_add_test(tests, a_chunk_ends_with_its_last_whole_row);
    tcase_add_test(tests, decimals_round_correctly);
    tcase_add_test(tests, decimals_take_nothing_else);
}
