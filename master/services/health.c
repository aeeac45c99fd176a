// A lost worker ends the job, so a server that answers at all is healthy.
#include "master/services/services.h"

#include "protos/grpc/health.pb-c.h"

static bool is_offered(const Server *server, const Health__HealthCheckRequest *request) {
    return !*request->service || server_has_service(server, request->service);
}

static bool watch(void *server, RpcCall *call, RpcMessage *request, Error *error G_GNUC_UNUSED) {
    Health__HealthCheckResponse response = HEALTH__HEALTH_CHECK_RESPONSE__INIT;
    response.status = is_offered(server, request->body)
                          ? HEALTH__HEALTH_CHECK_RESPONSE__SERVING_STATUS__SERVING
                          : HEALTH__HEALTH_CHECK_RESPONSE__SERVING_STATUS__SERVICE_UNKNOWN;
    return rpc_send(call, &response, NULL);
}

// The watch lasts until its client or the server goes.
static void keep_watching(void *server G_GNUC_UNUSED, RpcCall *call G_GNUC_UNUSED) {}

static bool check(void *server, RpcCall *call, RpcMessage *request, Error *error) {
    const Health__HealthCheckRequest *asked = request->body;
    if (!is_offered(server, asked))
        return FAIL(error, ERROR_NOT_FOUND, "Shoal has no service '%s'", asked->service);
    return watch(server, call, request, error);
}

static const RpcMethod methods[] = {
    {"Check", &health__health_check_request__descriptor, check, .immediate = true},
    {"Watch", &health__health_check_request__descriptor, watch, .immediate = true, keep_watching},
    {0},
};

const Service health_service = {"grpc.health.v1.Health", methods};
