#include "worker/codegen/cpu/machine.h"

#include <glib.h>
#include <llvm-c/Core.h>
#include <llvm-c/Support.h>
#include <llvm-c/TargetMachine.h>
#include <string.h>

static void *detect_machine(void *unused G_GNUC_UNUSED) {
    static Machine machine;
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    // These two passes take a quarter of a kernel's compilation, and gain its loops nothing.
    const char *options[] = {"shoal", "-disable-lsr", "-disable-post-ra"};
    LLVMParseCommandLineOptions(G_N_ELEMENTS(options), options, "");
    char *processor = LLVMGetHostCPUName(), *features = LLVMGetHostCPUFeatures();
    machine = (Machine){g_intern_string(processor), g_intern_string(features), 16, 16};
    LLVMDisposeMessage(processor);
    LLVMDisposeMessage(features);
    bool has_avx2 = strstr(machine.features, "+avx2");
    if (has_avx2 && g_strcmp0(g_getenv("SHOAL_VECTORS"), "avx2") == 0) {
        machine.processor = "haswell";
        machine.features = "";
    }
    if (has_avx2)
        machine.vector_bytes = 32;
    if (strstr(machine.features, "+avx512vl"))
        machine.vector_bytes = 64;
    if (machine.vector_bytes == 64 || strstr(machine.features, "+neon"))
        machine.vector_registers = 32;
    // Only AMD's processors, which have SSE4a, have been seen to gain by these two.
    bool is_amd = strstr(machine.features, "+sse4a");
    machine.multiplies_pairs = is_amd && strstr(machine.features, "+avx512bf16");
    if (is_amd)
        machine.features =
            g_strconcat(machine.features, ",+prefer-no-gather,+prefer-no-scatter", NULL);
    return &machine;
}

const Machine *host_machine(void) {
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, detect_machine, NULL);
}
