#include "worker/codegen/machine.h"

#include <glib.h>
#include <llvm-c/Core.h>
#include <string.h>

static void *detect_machine(void *unused G_GNUC_UNUSED) {
    static Machine machine;
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    machine = (Machine){LLVMGetHostCPUName(), LLVMGetHostCPUFeatures(), 16, 16};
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
    return &machine;
}

const Machine *host_machine(void) {
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, detect_machine, NULL);
}

LLVMTargetMachineRef machine_create_compiler(const Machine *machine, Error *error) {
    char *triple = LLVMGetDefaultTargetTriple();
    char *message = NULL;
    LLVMTargetRef target;
    LLVMTargetMachineRef compiler = NULL;
    if (LLVMGetTargetFromTriple(triple, &target, &message))
        error_set(error, ERROR_INTERNAL, "cannot generate code for %s: %s", triple, message);
    else
        compiler =
            LLVMCreateTargetMachine(target, triple, machine->processor, machine->features,
                                    LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
    LLVMDisposeMessage(message);
    LLVMDisposeMessage(triple);
    return compiler;
}
