// Carries orders from the master to the other workers. Orders of ordinary length allocate nothing.
#pragma once

#include "protos/orders.pb-c.h"
#include "worker/collectives/cluster.h"

typedef Shoal__Order Order;
typedef struct Channel Channel;

Channel *channel_create(Cluster *cluster);
void channel_free(Channel *channel);

// On the master.
void channel_send(Channel *channel, const Order *order);

// On the others. The order is valid until the next call.
const Order *channel_receive(Channel *channel);

// An order's fields as the types that they stand for. order_set_shape borrows the shape.
Dims order_shape(const Order *order);
Layout order_layout(const Order *order);
void order_set_shape(Order *order, Dims *shape);
void order_set_layout(Order *order, Layout layout);
