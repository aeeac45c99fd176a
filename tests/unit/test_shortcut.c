#include "common/rpc/shortcut.h"
#include "tests/unit/support/suite.h"

#include <grpc/byte_buffer.h>
#include <sched.h>
#include <stdatomic.h>

enum {
    REQUESTS = 5000,
    LARGE_BYTES = 1 << 16,
};

// The queues stand in for the stream.
typedef struct {
    Shortcut *shortcut;
    GAsyncQueue *requests;
    GAsyncQueue *answers;
    atomic_bool is_out_of_order;
} Server;

static int number_in(RpcMessage *raw) {
    g_autoptr(RpcMessage) message = raw;
    int number = 0;
    ck_assert_uint_eq(message->wire_bytes, sizeof number);
    rpc_raw_copy(message, &number);
    return number;
}

static void answer(Server *server, int number, size_t bytes) {
    g_autofree int *data = g_malloc0(bytes);
    data[0] = -number;
    grpc_byte_buffer *message = rpc_raw_pack(data, bytes, NULL);
    if (!shortcut_answer(server->shortcut, message))
        g_async_queue_push(server->answers, GINT_TO_POINTER(-number));
    grpc_byte_buffer_destroy(message);
}

static void dawdle(GRand *random) {
    for (int64_t end = g_get_monotonic_time() + g_rand_int_range(random, -4, 4);
         g_get_monotonic_time() < end;)
        continue;
}

static void *serve(void *data) {
    Server *server = data;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    uint64_t received = 0;
    for (int expected = 1; expected <= REQUESTS; sched_yield()) {
        shortcut_set_watched(server->shortcut, g_rand_int_range(random, 0, 20) > 0);
        RpcMessage *taken = shortcut_take(server->shortcut, received);
        int number =
            taken ? number_in(taken) : GPOINTER_TO_INT(g_async_queue_try_pop(server->requests));
        if (number == 0)
            continue;
        received += !taken;
        if (number != expected++)
            server->is_out_of_order = true;
        dawdle(random);
        if (number % 3 != 1)
            answer(server, number, number % 7 == 0 ? LARGE_BYTES : sizeof number);
    }
    return NULL;
}

// Every third request wants no answer, and so goes by the stream.
START_TEST(each_request_arrives_once_and_in_order_whoever_gives_up) {
    g_autoptr(GAsyncQueue) requests = g_async_queue_new();
    g_autoptr(GAsyncQueue) answers = g_async_queue_new();
    Server server = {shortcut_create(), requests, answers};
    Shortcut *client = shortcut_join(shortcut_invitation(server.shortcut));
    ck_assert_ptr_nonnull(client);
    GThread *thread = g_thread_new("server", serve, &server);
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    uint64_t sent = 0;
    int wrong = 0;
    for (int number = 1; number <= REQUESTS; number++) {
        bool asks = number % 3 != 1;
        int64_t deadline = g_get_monotonic_time() + g_rand_int_range(random, 0, 10);
        Passage passage =
            asks ? shortcut_ask(client, &number, sizeof number, sent, deadline) : (Passage){0};
        if (!passage.was_taken) {
            g_async_queue_push(requests, GINT_TO_POINTER(number));
            sent++;
        }
        if (asks)
            wrong += -number != (passage.answer ? number_in(passage.answer)
                                                : GPOINTER_TO_INT(g_async_queue_pop(answers)));
    }
    g_thread_join(thread);
    ck_assert(wrong == 0 && !server.is_out_of_order && g_async_queue_length(answers) == 0);
    shortcut_free(client);
    shortcut_free(server.shortcut);
}
END_TEST

static void *ask_patiently(void *client) {
    int number = 5;
    return shortcut_ask(client, &number, sizeof number, 2, INT64_MAX).answer;
}

START_TEST(a_request_waits_for_those_before_it) {
    Server server = {shortcut_create()};
    Shortcut *client = shortcut_join(shortcut_invitation(server.shortcut));
    shortcut_set_watched(server.shortcut, true);
    GThread *thread = g_thread_new("client", ask_patiently, client);
    RpcMessage *taken = NULL;
    while (!taken) {
        ck_assert_ptr_null(shortcut_take(server.shortcut, 1));
        taken = shortcut_take(server.shortcut, 2);
    }
    answer(&server, number_in(taken), sizeof(int));
    ck_assert_int_eq(number_in(g_thread_join(thread)), -5);
    shortcut_free(client);
    shortcut_free(server.shortcut);
}
END_TEST

START_TEST(only_a_standing_invitation_lets_a_client_join) {
    Shortcut *server = shortcut_create();
    g_autofree char *other = g_strdup(shortcut_invitation(server));
    char *last = other + strlen(other) - 1;
    *last = *last == '0' ? '1' : '0';
    ck_assert_ptr_null(shortcut_join(other));
    ck_assert_ptr_null(shortcut_join("self/../self 1 x"));
    shortcut_withdraw_invitation(server);
    ck_assert_ptr_null(shortcut_join(shortcut_invitation(server)));
    shortcut_free(server);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, each_request_arrives_once_and_in_order_whoever_gives_up);
    tcase_add_test(tests, a_request_waits_for_those_before_it);
    tcase_add_test(tests, only_a_standing_invitation_lets_a_client_join);
}
