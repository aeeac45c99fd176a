#include "common/ir/text/words.h"

const char *const port_kind_words[PORT_KIND_COUNT] = {
    [PORT_FEED] = "feed",   [PORT_CONSTANT] = "constant", [PORT_VARIABLE] = "variable",
    [PORT_FETCH] = "fetch", [PORT_SIZE] = "size",
};

const char *const space_words[SPACE_COUNT] = {
    [SPACE_NONE] = "none",     [SPACE_PRIVATE] = "private",   [SPACE_WINDOW] = "window",
    [SPACE_BLOCK] = "block",   [SPACE_CONSTANT] = "constant", [SPACE_INPUT] = "input",
    [SPACE_OUTPUT] = "output",
};
