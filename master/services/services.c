#include "master/services/services.h"

const Service *const all_services[] = {
    &health_service,
    &control_service,
    &logging_service,
    NULL,
};
