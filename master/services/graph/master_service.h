// What other services may ask of MasterService.
#pragma once

#include "master/services/graph/batching.h"

BatchingStatus master_batching(const Server *server); // from any thread
