// Preloaded into PyTorch, as its experts do on AMD's processors. MKL then chooses its kernels by
// the instruction set alone, which can double the speed of a product.
int mkl_serv_intel_cpu_true(void);

int mkl_serv_intel_cpu_true(void) {
    return 1;
}
