// A scheduled kernel as an LLVM function for the CPU.
#pragma once

#include "worker/codegen/nest.h"

#include <llvm-c/Types.h>

// The first check that failed on one thread.
typedef struct {
    int64_t check; // 0 for none, else 1 + its position among the kernel's checks
    int64_t element;
} Fault;

// `buffers` point at where each buffer's element with index 0 would be. `ranges` has an entry for
// each label; those of bounded loops are read, and none is empty. `panel` has the nest's
// panel_bytes.
typedef void (*KernelFunction)(char *const *buffers, const Range *ranges, Fault *fault,
                               void *panel);

// A module that defines the KernelFunction `name`. The context owns it.
LLVMModuleRef emit_kernel(LLVMContextRef context, const Kernel *kernel, const Nest *nest,
                          const char *name);
