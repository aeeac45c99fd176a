// What other services may ask of MasterService.
#pragma once

#include "master/services/graph/clients.h"

Clients *graph_clients(const Server *server);
