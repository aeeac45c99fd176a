// The ops by which TensorFlow passes a tensor between devices.
#pragma once

#include "master/ops/op.h"

#define CLUSTER_DEVICE "/job:worker/replica:0/task:0/device:CPU:0"
#define BUILD_INSIDE_DEVICE                                                                        \
    "build the model and its variables, and call it, inside `with "                                \
    "tf.device(\"/job:worker/task:0\")`"
#define SPANNING_CONTROL_FLOW                                                                      \
    "a loop or a branch cannot run partly in the client and partly on the "                        \
    "cluster; " BUILD_INSIDE_DEVICE

bool is_send(const char *op);
bool is_receive(const char *op);

// What their attributes say. Any that is missing is empty.
typedef struct {
    const char *name;
    const char *from;
    const char *to;
    uint64_t incarnation; // of `from`
    DataType type;        // that is sent
} Crossing;

Crossing crossing_of(AttrMap attributes, Arena *arena);
