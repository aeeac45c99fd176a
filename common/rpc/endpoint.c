#include "common/rpc/endpoint.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_ipv4(const Endpoint *address) {
    return IN6_IS_ADDR_V4MAPPED(&address->host);
}

static Endpoint from_socket_address(const struct sockaddr *given) {
    if (given->sa_family == AF_INET6) {
        const struct sockaddr_in6 *six = (const void *)given;
        return (Endpoint){six->sin6_addr, ntohs(six->sin6_port)};
    }
    const struct sockaddr_in *four = (const void *)given;
    return (Endpoint){{.s6_addr32 = {0, 0, htonl(0xffff), four->sin_addr.s_addr}},
                      ntohs(four->sin_port)};
}

// Returns the host, without brackets, or NULL.
static char *split_port(const char *text, int *port) {
    const char *colon = strrchr(text, ':');
    guint64 number = 0;
    if (!colon || colon == text ||
        !g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT16_MAX, &number, NULL))
        return NULL;
    *port = (int)number;
    size_t brackets = text[0] == '[' && colon[-1] == ']';
    return g_strndup(text + brackets, (size_t)(colon - text) - 2 * brackets);
}

bool endpoint_resolve(const char *text, Endpoint *address, Error *error) {
    static const char scheme[] = "grpc://";
    int port = 0;
    g_autofree char *host =
        split_port(g_str_has_prefix(text, scheme) ? text + strlen(scheme) : text, &port);
    if (!host)
        return FAIL(error, ERROR_INVALID, "'%s' is not of the form HOST:PORT", text);
    struct addrinfo *found = NULL;
    int failure = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure || !found)
        return FAIL(error, ERROR_UNAVAILABLE, "cannot find the host '%s': %s", host,
                    gai_strerror(failure));
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    *address = from_socket_address(chosen->ai_addr);
    address->port = port;
    freeaddrinfo(found);
    return true;
}

bool endpoint_from_peer(const char *peer, Endpoint *address) {
    const char *colon = strchr(peer, ':');
    g_autofree char *text = colon ? g_uri_unescape_string(colon + 1, NULL) : NULL;
    *address = (Endpoint){.host.s6_addr32[2] = htonl(0xffff)};
    g_autofree char *host = text ? split_port(text, &address->port) : NULL;
    if (!host)
        return false;
    host[strcspn(host, "%")] = '\0'; // a link-local address's interface
    return inet_pton(AF_INET, host, &address->host.s6_addr32[3]) == 1 ||
           inet_pton(AF_INET6, host, &address->host) == 1;
}

EndpointText endpoint_text(Endpoint address) {
    char host[INET6_ADDRSTRLEN];
    bool four = is_ipv4(&address);
    inet_ntop(four ? AF_INET : AF_INET6, &address.host.s6_addr32[four ? 3 : 0], host, sizeof host);
    EndpointText out;
    g_snprintf(out.text, sizeof out.text, four ? "%s:%d" : "[%s]:%d", host, address.port);
    return out;
}

bool endpoint_is_loopback(Endpoint address) {
    return is_ipv4(&address) ? address.host.s6_addr[12] == IN_LOOPBACKNET
                             : IN6_IS_ADDR_LOOPBACK(&address.host);
}

bool endpoint_is_wildcard(Endpoint address) {
    return is_ipv4(&address) ? address.host.s6_addr32[3] == INADDR_ANY
                             : IN6_IS_ADDR_UNSPECIFIED(&address.host);
}

bool endpoint_equal(Endpoint a, Endpoint b) {
    return a.port == b.port && IN6_ARE_ADDR_EQUAL(&a.host, &b.host);
}

// Asks the kernel about one socket, which takes microseconds. /proc/net/tcp lists them all.
bool connection_owner(Endpoint peer, Endpoint server, uid_t *owner, Error *error) {
    static _Thread_local int diagnostics = -1;
    if (diagnostics < 0)
        diagnostics = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } query = {{sizeof query, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
               {AF_INET6, IPPROTO_TCP, .idiag_states = 1 << TCP_ESTABLISHED,
                .id = {htons((uint16_t)peer.port), htons((uint16_t)server.port),
                       .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    int skipped = is_ipv4(&peer) ? 3 : 0;
    size_t bytes = sizeof peer.host - (size_t)skipped * sizeof(uint32_t);
    if (skipped)
        query.body.sdiag_family = AF_INET;
    memcpy(query.body.id.idiag_src, &peer.host.s6_addr32[skipped], bytes);
    memcpy(query.body.id.idiag_dst, &server.host.s6_addr32[skipped], bytes);

    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } reply = {0};
    if (diagnostics < 0 || send(diagnostics, &query, sizeof query, 0) < 0 ||
        recv(diagnostics, &reply, sizeof reply, MSG_DONTWAIT) < 0)
        return FAIL_ERRNO(error, "cannot ask the kernel who owns a connection");
    // A socket that its process has closed passes for root's.
    if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
        reply.body.idiag_state != TCP_ESTABLISHED || reply.body.idiag_inode == 0)
        return FAIL(error, ERROR_DENIED, "the kernel does not say who is connected from %s",
                    endpoint_text(peer).text);
    *owner = reply.body.idiag_uid;
    return true;
}

GArray *connections_list(void) {
    GArray *peers = g_array_new(false, false, sizeof(Endpoint));
    g_autoptr(GDir) folder = g_dir_open("/proc/self/fd", 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        struct sockaddr_storage far = {0};
        socklen_t length = sizeof far;
        if (getpeername((int)strtol(name, NULL, 10), (struct sockaddr *)&far, &length) == 0 &&
            (far.ss_family == AF_INET || far.ss_family == AF_INET6)) {
            Endpoint peer = from_socket_address((struct sockaddr *)&far);
            g_array_append_val(peers, peer);
        }
    }
    return peers;
}

bool connections_include(const GArray *connections, Endpoint peer) {
    for (guint i = 0; i < connections->len; i++)
        if (endpoint_equal(g_array_index(connections, Endpoint, i), peer))
            return true;
    return false;
}
