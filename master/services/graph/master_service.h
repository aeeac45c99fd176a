// What other services may ask of MasterService.
#pragma once

#include "master/services/graph/clients.h"

GraphClients *master_clients(const Server *server);
