// Kernels as machine code, shared by structure between nodes and programs.
#pragma once

#include "worker/codegen/emit.h"
#include "worker/cpu/pool.h"

typedef struct KernelCache KernelCache;

KernelCache *kernel_cache_create(void);

// After every arena that holds one of its kernels.
void kernel_cache_free(KernelCache *cache);
int kernel_cache_count(const KernelCache *cache);

// Where the kernel's function will be after the next kernel_cache_compile. It stays while the arena
// does, which also owns the kernel.
const KernelFunction *kernel_cache_request(KernelCache *cache, Arena *arena, const Kernel *kernel,
                                           const Nest *nest);

// Compiles on all threads what is neither loaded nor on disk. `progress` is called after each.
bool kernel_cache_compile(KernelCache *cache, Pool *pool, void (*progress)(void *context),
                          void *context, Error *error);

// Writes the requested kernels as LLVM IR instead.
bool kernel_cache_dump(const KernelCache *cache, const char *folder, Error *error);
