// The processor that kernels are generated for.
#pragma once

#include "common/base/error.h"

#include <llvm-c/TargetMachine.h>

typedef struct {
    const char *processor; // LLVM's names
    const char *features;
    int vector_bytes;
    int vector_registers;
} Machine;

// This processor, or one with only AVX2 if SHOAL_VECTORS=avx2 is in the environment.
const Machine *host_machine(void);

// Release with LLVMDisposeTargetMachine. One thread may use it at a time.
LLVMTargetMachineRef machine_create_compiler(const Machine *machine, Error *error);
