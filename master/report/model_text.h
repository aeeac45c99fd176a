// `shoal show`: what a model takes and gives.
#pragma once

#include "master/import/import.h"

// Release with g_free.
char *model_to_text(const Model *model);
