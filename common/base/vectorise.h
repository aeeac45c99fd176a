#pragma once

// Compiles a function's loops once for each vector width; the loader picks the processor's best.
#if defined(__x86_64__)
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED
#endif
