// The words that the printer and the parser share.
#pragma once

#include "common/ir/ir.h"

extern const char *const port_kind_words[PORT_KIND_COUNT];
extern const char *const space_words[SPACE_COUNT];
