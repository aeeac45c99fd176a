// What the command line cannot show of a session: when it compiles, and what its programs share.
#include "master/session/cache.h"
#include "master/session/session.h"
#include "protos/tensorflow/graph.pb-c.h"
#include "tests/unit/support/suite.h"

#include <unistd.h>

enum {
    WEIGHTS = 1 << 18,
    MEMORY_LIMIT = 4 * sizeof(int32_t) * WEIGHTS,
};

// GraphDefs join by concatenation, so each node is packed as a graph of its own. All are int32.
static void add_node(GByteArray *bytes, const char *line, Tensorflow__TensorProto *tensor) {
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    Tensorflow__AttrValue value = TENSORFLOW__ATTR_VALUE__INIT;
    value.value_case = TENSORFLOW__ATTR_VALUE__VALUE_TYPE;
    value.type = TENSORFLOW__DATA_TYPE__DT_INT32;
    if (tensor) {
        value.value_case = TENSORFLOW__ATTR_VALUE__VALUE_TENSOR;
        value.tensor = tensor;
    }
    Tensorflow__AttrEntry entry = TENSORFLOW__ATTR_ENTRY__INIT;
    entry.key = tensor ? "value" : "dtype";
    entry.value = &value;
    Tensorflow__NodeDef node = TENSORFLOW__NODE_DEF__INIT;
    node.name = words[0];
    node.op = words[1];
    node.input = words + 2;
    node.n_input = g_strv_length(words) - 2;
    node.attr = (Tensorflow__AttrEntry *[]){&entry};
    node.n_attr = 1;
    Tensorflow__GraphDef graph = TENSORFLOW__GRAPH_DEF__INIT;
    graph.node = (Tensorflow__NodeDef *[]){&node};
    graph.n_node = 1;
    guint start = bytes->len;
    g_byte_array_set_size(bytes, start + tensorflow__graph_def__get_packed_size(&graph));
    tensorflow__graph_def__pack(&graph, bytes->data + start);
}

// weights = [0, 1, 2...]
static void add_weights(GByteArray *bytes) {
    g_autofree int32_t *values = g_new(int32_t, WEIGHTS);
    for (int i = 0; i < WEIGHTS; i++)
        values[i] = i;
    Tensorflow__TensorShapeProto__Dim dim = TENSORFLOW__TENSOR_SHAPE_PROTO__DIM__INIT;
    dim.size = WEIGHTS;
    Tensorflow__TensorShapeProto shape = TENSORFLOW__TENSOR_SHAPE_PROTO__INIT;
    shape.dim = (Tensorflow__TensorShapeProto__Dim *[]){&dim};
    shape.n_dim = 1;
    Tensorflow__TensorProto tensor = TENSORFLOW__TENSOR_PROTO__INIT;
    tensor.dtype = TENSORFLOW__DATA_TYPE__DT_INT32;
    tensor.tensor_shape = &shape;
    tensor.tensor_content = (ProtobufCBinaryData){sizeof *values * WEIGHTS, (uint8_t *)values};
    add_node(bytes, "weights Const", &tensor);
}

static Arena *arena;
static Session *session;
static Error error;

static void set_up(void) {
    static const char *const nodes[] = {
        "x Placeholder",
        "twice AddV2 x x",
        "filled Fill x seven",
        "seven Placeholder",
        "scaled Mul seven weights",
        "v VarHandleOp",
        "set AssignVariableOp v x",
        "add AssignAddVariableOp v x",
        "get ReadVariableOp v",
    };
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    add_weights(bytes);
    for (size_t i = 0; i < G_N_ELEMENTS(nodes); i++)
        add_node(bytes, nodes[i], NULL);
    g_autofree char *path = NULL;
    close(g_file_open_tmp("XXXXXX.pb", &path, NULL));
    ck_assert(g_file_set_contents(path, (char *)bytes->data, bytes->len, NULL));
    Model *model = model_read(path, &error);
    unlink(path);
    ASSERT_OK(model, error);
    Workers *workers = workers_start(&(WorkerOptions){1, MEMORY_LIMIT, 60}, &error);
    ASSERT_OK(workers, error);
    session = session_create(workers, model, &(Target){.workers = 1, .threads = 1});
    arena = arena_create();
    arena_adopt(arena, model, (GDestroyNotify)model_free);
    arena_adopt(arena, workers, (GDestroyNotify)workers_stop);
    arena_adopt(arena, session, (GDestroyNotify)session_free);
}

static void tear_down(void) {
    arena_free(arena);
}

static Feed filled_feed(const char *name, Dims shape, int value) {
    Tensor *tensor = tensor_create(arena, (Type){DTYPE_I32, shape}, &error);
    for (int64_t i = 0; i < tensor_count(tensor); i++)
        tensor_set(tensor, i, (Scalar){.integer = value});
    return (Feed){name, tensor->type, .tensor = tensor};
}

// Feeds `x` a tensor that is all `value`. "set" and "add" are targets; other names are fetches.
static Call *prepare(const char *name, Dims shape, int value) {
    Request *request = ARENA_NEW(arena, Request);
    LIST_PUSH(arena, &request->feeds, filled_feed("x", shape, value));
    LIST_PUSH(arena, &request->feeds, filled_feed("seven", NO_DIMS, 7));
    bool target = strcmp(name, "set") == 0 || strcmp(name, "add") == 0;
    Names *names = target ? &request->targets : &request->fetches;
    LIST_PUSH(arena, names, name);
    if (strcmp(name, "scaled") == 0) // so that each shape of x makes another program
        LIST_PUSH(arena, names, "twice");
    Call *call = session_prepare(session, request, &error);
    ASSERT_OK(call, error);
    return call;
}

static void expect_step(Call *call, int64_t count, int64_t last) {
    ASSERT_OK(call_run(call, &error), error);
    const Tensor *result = call_fetch(call, 0, arena, &error);
    ASSERT_OK(result, error);
    ck_assert_int_eq(tensor_count(result), count);
    ck_assert_int_eq(tensor_get_integer(result, count - 1), last);
}

static void expect(const char *fetch, Dims shape, int value, int64_t count, int64_t last) {
    g_autoptr(Call) call = prepare(fetch, shape, value);
    expect_step(call, count, last);
}

static void assign(const char *target, Dims shape, int value) {
    g_autoptr(Call) call = prepare(target, shape, value);
    ASSERT_OK(call_run(call, &error), error);
}

START_TEST(the_cache_keeps_the_programs_last_used) {
    g_autoptr(Call) held = prepare("twice", DIMS(100), 4);
    for (int size = 1; size <= CACHED_PROGRAMS + 1; size++) {
        expect("twice", DIMS(size), size, size, 2 * size);
        expect("twice", DIMS(1), -size, 1, -2 * size);
    }
    ck_assert_int_eq(session_compilations(session), CACHED_PROGRAMS + 2);
    expect_step(held, 100, 8);
    expect("twice", DIMS(3), 1, 3, 2);
    ck_assert_int_eq(session_compilations(session), CACHED_PROGRAMS + 2);
    expect("twice", DIMS(2), 1, 2, 2);
    ck_assert_int_eq(session_compilations(session), CACHED_PROGRAMS + 3);
}
END_TEST

START_TEST(a_program_is_reused_only_for_the_value_that_was_probed) {
    // Here x is the shape of the result.
    for (int round = 0; round < 2; round++)
        for (int side = 2; side <= 4; side++)
            expect("filled", DIMS(2), side, side * side, 7);
    ck_assert_int_eq(session_compilations(session), 3);
}
END_TEST

START_TEST(programs_share_their_constants) {
    // The memory limit would not let these stay in the cache with a copy of the weights each.
    for (int round = 0; round < 2; round++)
        for (int size = 0; size < 6; size++)
            expect("scaled", DIMS(size), 0, WEIGHTS, 7 * (WEIGHTS - 1));
    ck_assert_int_eq(session_compilations(session), 6);
}
END_TEST

START_TEST(a_call_follows_its_variable) {
    assign("set", DIMS(3), 1);
    g_autoptr(Call) get = prepare("get", NO_DIMS, 0);
    expect_step(get, 3, 1);
    for (int value = 2; value < 6; value++) {
        assign("set", DIMS(3), value);
        assign("add", DIMS(3), 10);
        expect_step(get, 3, value + 10);
    }
    ck_assert_int_eq(session_compilations(session), 3);
    assign("set", DIMS(5), 9);
    expect_step(get, 5, 9);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, the_cache_keeps_the_programs_last_used);
    tcase_add_test(tests, a_program_is_reused_only_for_the_value_that_was_probed);
    tcase_add_test(tests, programs_share_their_constants);
    tcase_add_test(tests, a_call_follows_its_variable);
}
