typedef float Real;
#define ROOT sqrtf
#define LOW_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31

#include "worker/cpu/triangles/strips.h"

const Triangles float32_triangles = {solve, factor, factor_many, solve_many};
