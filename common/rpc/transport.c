#include "common/rpc/transport.h"

#include <grpc/support/log.h>
#include <pthread.h>

// Whatever a user should know comes back as an Error. GRPC_VERBOSITY brings the log back.
static void discard_log(gpr_log_func_args *line G_GNUC_UNUSED) {}

static void start(void) {
    if (!g_getenv("GRPC_VERBOSITY"))
        gpr_set_log_function(discard_log);
    grpc_init();
}

void transport_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
}

#define SETTING(key, number)                                                                       \
    {                                                                                              \
        GRPC_ARG_INTEGER, (key), {                                                                 \
            .integer = (number)                                                                    \
        }                                                                                          \
    }

const grpc_channel_args *transport_settings(void) {
    static grpc_arg settings[] = {
        // A tensor or a graph is always one message.
        SETTING(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, INT32_MAX),
        SETTING(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 << 20),
        // Otherwise a second server on the port would start, and get half of the clients.
        SETTING(GRPC_ARG_ALLOW_REUSEPORT, 0),
        SETTING(GRPC_ARG_ENABLE_HTTP_PROXY, 0),
        SETTING(GRPC_ARG_ENABLE_CHANNELZ, 0),
        SETTING(GRPC_ARG_ENABLE_RETRIES, 0),
        // A client may ping as often as it likes.
        SETTING(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0),
    };
    static const grpc_channel_args all = {G_N_ELEMENTS(settings), settings};
    return &all;
}
