// The processor that kernels are generated for.
#pragma once

#include <stdbool.h>

typedef struct {
    const char *processor; // LLVM's names
    const char *features;
    int vector_bytes;
    int vector_registers;
    bool multiplies_pairs; // of bfloat16, in an instruction that is as fast as one for float32
} Machine;

// This processor, or one with only AVX2 if SHOAL_VECTORS=avx2 is in the environment.
const Machine *host_machine(void);
