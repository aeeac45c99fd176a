// Digests that stand for contents in the keys of caches.
#pragma once

#include "common/ir/ir.h"

typedef struct {
    char text[33];
} Fingerprint;

// The same only for imported programs that compile alike and have the same constants. What the host
// has computed for a feed, or gives for a fetch, does not count.
Fingerprint program_fingerprint(const Program *program);

Fingerprint strings_fingerprint(const Strings *strings);
Fingerprint tensor_fingerprint(const Tensor *tensor);
Fingerprint saved_fingerprint(const SavedTensor *saved);
