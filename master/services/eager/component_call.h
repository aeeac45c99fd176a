// RunComponentFunction. Other requests are handled while it waits for the client's tensors.
#pragma once

#include "master/services/eager/client.h"

// Answers the call, now or later.
bool component_call(Client *client, RpcCall *call, RpcMessage *request, Error *error);
