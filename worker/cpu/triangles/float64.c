typedef double Real;
#define ROOT sqrt
#define LOW_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_HALVES 4, 12, 5, 13, 6, 14, 7, 15

#include "worker/cpu/triangles/strips.h"

const Triangles float64_triangles = {solve, factor, factor_many, solve_many};
