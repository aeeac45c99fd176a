// Host ops do not make a session compile again for each new input.
#include "master/session/session.h"
#include "tests/unit/support/suite.h"

#include <unistd.h>

#define NODE(name, op, rest) "node { name: '" name "' op: '" op "' " rest "}\n"
#define ATTR(key, value) "attr { key: '" key "' value { " value " } } "
#define CONST(name, tensor) NODE(name, "Const", ATTR("value", "tensor { " tensor " }"))
#define PAIR "tensor_shape { dim { size: 2 } } "
#define TABLE(key, value) ATTR("key_dtype", "type: " key) ATTR("value_dtype", "type: " value)

// clang-format off
static const char graph[] =
    NODE("x", "Placeholder", "")
    CONST("words", "dtype: DT_STRING " PAIR "string_val: ['two', 'ten']")
    CONST("numbers", "dtype: DT_INT64 " PAIR "int64_val: [2, 10]")
    CONST("zero", "dtype: DT_INT64")
    CONST("space", "dtype: DT_STRING string_val: ' '")
    NODE("by_word", "HashTableV2", TABLE("DT_STRING", "DT_INT64"))
    NODE("by_number", "HashTableV2", TABLE("DT_INT64", "DT_STRING"))
    NODE("fill_1", "LookupTableImportV2", "input: ['by_word', 'words', 'numbers']")
    NODE("fill_2", "LookupTableImportV2", "input: ['by_number', 'numbers', 'words']")
    NODE("init", "NoOp", "input: ['^fill_1', '^fill_2']")
    NODE("split", "StringSplitV2", "input: ['x', 'space']")
    NODE("values", "LookupTableFindV2", "input: ['by_word', 'split:1', 'zero']")
    NODE("total", "Sum", "input: ['values', 'zero']")
    NODE("numerals", "AsString", "input: 'x'")
    NODE("lengths", "StringLength", "input: 'numerals'")
    NODE("doubled", "AddV2", "input: ['lengths', 'lengths']")
    NODE("name", "LookupTableFindV2", "input: ['by_number', 'x', 'space']");
// clang-format on

static Arena *arena;
static Session *session;
static Error error;
static int64_t compiled_at_first;

static Call *run(Request request) {
    Call *call = session_prepare(session, arena_copy(arena, &request, sizeof request), &error);
    ASSERT_OK(call && call_run(call, &error), error);
    arena_adopt(arena, call, (GDestroyNotify)call_free);
    return call;
}

static void set_up(void) {
    g_autofree char *path = NULL;
    close(g_file_open_tmp("XXXXXX.pbtxt", &path, NULL));
    ck_assert(g_file_set_contents(path, graph, -1, NULL));
    Model *model = model_read(path, &error);
    unlink(path);
    ASSERT_OK(model, error);
    Workers *workers = workers_start(&(WorkerOptions){.threads = 1}, &error);
    ASSERT_OK(workers, error);
    session = session_create(workers, model, &(Target){.workers = 1, .threads = 1});
    arena = arena_create();
    arena_adopt(arena, model, (GDestroyNotify)model_free);
    arena_adopt(arena, workers, (GDestroyNotify)workers_stop);
    arena_adopt(arena, session, (GDestroyNotify)session_free);
    Request init = {0};
    LIST_PUSH(arena, &init.targets, "init");
    run(init);
    compiled_at_first = session_compilations(session);
}

static void tear_down(void) {
    arena_free(arena);
}

static Call *fetch(const char *name, Feed x) {
    Request request = {0};
    LIST_PUSH(arena, &request.feeds, x);
    LIST_PUSH(arena, &request.fetches, name);
    return run(request);
}

static Feed number_feed(int64_t number) {
    Tensor *x = tensor_create(arena, (Type){DTYPE_I64, NO_DIMS}, &error);
    *(int64_t *)x->data = number;
    return (Feed){"x", x->type, .tensor = x};
}

static void expect_number(const Call *call, int64_t expected) {
    const Tensor *result = call_fetch(call, 0, arena, &error);
    ASSERT_OK(result, error);
    ck_assert_int_eq(tensor_get_integer(result, 0), expected);
}

START_TEST(other_text_needs_no_other_program) {
    g_autoptr(GString) text = g_string_new("ten");
    for (int i = 1; i <= 30; i++) {
        g_string_append(text, " two unknown");
        Strings *x = strings_create(arena, DIMS(1), &error);
        x->at[0] = bytes_copy(arena, text->str, text->len);
        expect_number(fetch("total", (Feed){"x", .strings = x}), 10 + 2 * i);
    }
    ck_assert_int_eq(session_compilations(session), compiled_at_first + 1);
}
END_TEST

START_TEST(nor_do_other_numbers_that_the_host_reads) {
    for (int64_t number = 1, digits = 1; digits < 10; number *= 10, digits++)
        expect_number(fetch("doubled", number_feed(number)), 2 * digits);
    ck_assert_int_eq(session_compilations(session), compiled_at_first + 1);
}
END_TEST

START_TEST(nor_do_other_keys_for_the_workers_to_look_up) {
    for (int64_t key = 0; key < 12; key++) {
        const Strings *name = call_fetch_strings(fetch("name", number_feed(key)), 0, arena, &error);
        ASSERT_OK(name, error);
        const char *expected = key == 2 ? "two" : key == 10 ? "ten" : " ";
        ck_assert_int_eq(bytes_compare(name->at[0], text_bytes(expected)), 0);
    }
    ck_assert_int_eq(session_compilations(session), compiled_at_first + 1);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, other_text_needs_no_other_program);
    tcase_add_test(tests, nor_do_other_numbers_that_the_host_reads);
    tcase_add_test(tests, nor_do_other_keys_for_the_workers_to_look_up);
}
