#pragma once

// Compiles a function's loops once for each vector width; the loader picks the processor's best.
// Clang 14, which builds the fuzzers, cannot do so for static functions that share a name.
#if defined(__x86_64__) && __clang_major__ != 14
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED
#endif
