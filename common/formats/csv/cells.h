// Writing cells.
#pragma once

#include "common/tensor/strings.h"

// Quotes the cell if need be. Text that a spreadsheet would take for a formula gets an apostrophe.
void append_text_cell(GString *line, Bytes cell);
