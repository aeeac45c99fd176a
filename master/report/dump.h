// `plan --dump`: the program after each pass, as FOLDER/00-import.txt, FOLDER/01-PASS.txt...
#pragma once

#include "master/compile.h"

typedef struct {
    const char *folder; // made if it is missing
    int written;
} Dump;

CompileObserver dump_observer(Dump *dump);
