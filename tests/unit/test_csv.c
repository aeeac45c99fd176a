// The dialects, the ends of chunks beside libcsv, and the quick numerals beside the C library.
#include "common/formats/csv/boundaries.h"
#include "common/formats/csv/cutter.h"
#include "common/formats/csv/decimals.h"
#include "tests/unit/support/suite.h"

#include <math.h>
#include <stdlib.h>

static void note_cell(void *data, size_t length, void *notes) {
    g_string_append_printf(notes, "<%.*s>", (int)length, (const char *)data);
}

static void note_row(int terminator G_GNUC_UNUSED, void *notes) {
    g_string_append_c(notes, '$');
}

// Each text is cut twice, since none may leave a trace. "!" stands for a failure.
START_TEST(each_dialect_keeps_its_rules) {
    static const struct {
        Dialect dialect;
        char delimiter;
        const char *text, *cells;
    } cases[] = {
        {DIALECT_TABLE, ',', " a , \"b,\"\"\" \r\n\n5\" x\",", "<a><b,\">$<5\" x\"><>$"},
        {DIALECT_TABLE, ',', "a,\"b\"c,d", "<a>!"},
        {DIALECT_TABLE, ',', "a,\"b\" \",d", "<a>!"},
        {DIALECT_TABLE, ',', "a\n\"b\n", "<a>$!"},
        {DIALECT_LOOSE_TABLE, ',', "a,\"b\"c\",d", "<a><b\"c><d>$"},
        {DIALECT_RECORD, ',', "", "<>"},
        {DIALECT_RECORD, ',', " a ,\"b\"\"\",", "< a ><b\"><>$"},
        {DIALECT_RECORD, ',', "\ra\n,\t", "<\ra\n><\t>$"},
        {DIALECT_RECORD, ',', "a,5\" disk", "<a>!"},
        {DIALECT_RECORD, ',', "a,\"b", "<a>!"},
        {DIALECT_RECORD, '"', "a\"\"b", "<a><><b>$"},
        {DIALECT_UNQUOTED_RECORD, ',', "\"a,\xdd,\"b\xdd", "<\"a><\xdd><\"b\xdd>$"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) notes = g_string_new("");
        g_auto(CellCutter) cutter;
        cutter_init(&cutter, cases[i].delimiter, cases[i].dialect,
                    (CellVisitor){note_cell, note_row, notes});
        for (int turn = 0; turn < 2; turn++) {
            g_string_truncate(notes, 0);
            if (!cutter_finish(&cutter, text_bytes(cases[i].text)))
                g_string_append_c(notes, '!');
            ck_assert_str_eq(notes->str, cases[i].cells);
        }
    }
}
END_TEST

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

// cutter_feed gives libcsv every byte.
START_TEST(copying_plain_text_changes_no_cell) {
    g_autoptr(GRand) random = g_rand_new_with_seed(5);
    for (int trial = 0; trial < 30000; trial++) {
        g_autoptr(GString) table = random_table(random);
        g_string_replace(table, "12", "-12345678.12345678e+01", (guint)trial % 3);
        g_string_replace(table, "q", "a phrase, of several\nwords", (guint)trial % 5);
        g_autoptr(GString) plain = g_string_new("");
        g_autoptr(GString) quick = g_string_new("");
        char delimiter = trial % 4 ? ',' : '\t';
        g_auto(CellCutter) by_bytes, whole;
        cutter_init(&by_bytes, delimiter, DIALECT_LOOSE_TABLE,
                    (CellVisitor){note_cell, note_row, plain});
        cutter_init(&whole, delimiter, trial % 2 ? DIALECT_TABLE : DIALECT_LOOSE_TABLE,
                    (CellVisitor){note_cell, note_row, quick});
        cutter_feed(&by_bytes, (Bytes){table->str, table->len});
        cutter_finish(&by_bytes, text_bytes(""));
        bool is_cut = cutter_finish(&whole, (Bytes){table->str, table->len});
        if (is_cut ? !g_string_equal(plain, quick) : !g_str_has_prefix(plain->str, quick->str))
            ck_abort_msg("[%s] gives %s, and not %s", table->str, quick->str, plain->str);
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
        Bytes text = {table->str, table->len};
        size_t cut = (size_t)g_rand_int_range(random, 0, (int)text.length), whole = 0;
        g_autoptr(GString) notes = g_string_new("");
        g_auto(CellCutter) strict, loose;
        cutter_init(&strict, ',', DIALECT_TABLE, (CellVisitor){NULL});
        cutter_init(&loose, ',', DIALECT_LOOSE_TABLE, (CellVisitor){NULL, note_row, notes});
        if (!cutter_finish(&strict, text))
            continue;
        for (size_t at = 0; at < cut; at++) {
            size_t rows = notes->len;
            cutter_feed(&loose, (Bytes){text.data + at, 1});
            whole = notes->len > rows ? at + 1 : whole;
        }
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
    } expected = {.i64 = 0}, alone = expected, padded = expected;
    if (dtype == DTYPE_F32)
        expected.f32 = strtof(numeral, &end);
    else if (dtype == DTYPE_F64)
        expected.f64 = strtod(numeral, &end);
    else
        expected.i64 = strtoll(numeral, &end, 10);
    bool is_quick = decimal_read(cell, '.', dtype, &alone);
    if (is_quick != decimal_read_padded(cell, '.', dtype, &padded) ||
        (is_quick && (*end || alone.i64 != expected.i64 || padded.i64 != expected.i64)))
        ck_abort_msg("'%s' is misread as %s", numeral, dtype_name(dtype));
    return is_quick;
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
        if (trial % 50 == 1) // as near as 19 digits come to half-way between two doubles
            g_snprintf(numeral, sizeof numeral, "%.18Le",
                       ((long double)value + nextafter(value, 0)) / 2);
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
    tcase_add_test(tests, each_dialect_keeps_its_rules);
    tcase_add_test(tests, copying_plain_text_changes_no_cell);
    tcase_add_test(tests, a_chunk_ends_with_its_last_whole_row);
    tcase_add_test(tests, decimals_round_correctly);
    tcase_add_test(tests, decimals_take_nothing_else);
}
