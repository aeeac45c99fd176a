// The ends of TCP connections.
#pragma once

#include "common/base/error.h"

#include <glib.h>
#include <netinet/in.h>
#include <sys/types.h>

typedef struct {
    struct in6_addr host; // an IPv4 address is mapped
    int port;
} Endpoint;

typedef struct {
    char text[INET6_ADDRSTRLEN + sizeof "[]:65535"];
} EndpointText;

// HOST:PORT, where HOST is a name, an IPv4 address, or an IPv6 address in brackets. It may start
// with "grpc://". Of a name's addresses, one of IPv4 is preferred.
bool endpoint_resolve(const char *text, Endpoint *address, Error *error);

// From gRPC's name for a peer: "ipv4:127.0.0.1:5" or "ipv6:%5B::1%5D:5".
bool endpoint_from_peer(const char *peer, Endpoint *address);

EndpointText endpoint_text(Endpoint address); // "127.0.0.1:2222" or "[::1]:2222"
bool endpoint_is_loopback(Endpoint address);
bool endpoint_is_wildcard(Endpoint address);
bool endpoint_equal(Endpoint a, Endpoint b);

// The user who holds the `peer` end of an open connection within this machine.
bool connection_owner(Endpoint peer, Endpoint server, uid_t *owner, Error *error);

// The far ends of this process's open connections, as an array of Endpoint.
GArray *connections_list(void);
bool connections_include(const GArray *connections, Endpoint peer);
