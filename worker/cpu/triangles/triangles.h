// Triangular systems and Cholesky's factor, for matrices that stay in cache.
#pragma once

#include <stdint.h>

enum {
    STRIP_BYTES = 256, // scratch has so many for each row of the triangle, and is aligned
    STRIP_SPARE_ROWS = 4,
    LANE_BYTES = 64,
};

// Strides are in elements, and one of the two is 1.
typedef struct {
    void *data;
    int64_t row_stride;
    int64_t column_stride;
} Matrix;

typedef struct {
    // x such that lower x = right, both of which have `order` rows.
    void (*solve)(Matrix lower, Matrix right, Matrix x, int64_t order, int64_t columns,
                  void *scratch);
    // As prim_cholesky. Both matrices have contiguous rows.
    void (*factor)(Matrix x, Matrix lower, int64_t order, void *scratch);
    // Likewise for small matrices, each of which is one row of `x` and of `lower`. Its scratch has
    // LANE_BYTES for each of a matrix's elements.
    void (*factor_many)(Matrix x, Matrix lower, int64_t order, int64_t count, void *scratch);
    // As `solve`, with the same bits, for small systems whose dense matrices follow each other. Its
    // scratch has LANE_BYTES for each element of a triangle's matrix and of a right side.
    void (*solve_many)(Matrix lower, Matrix right, Matrix x, int64_t order, int64_t columns,
                       int64_t count, void *scratch);
} Triangles;

extern const Triangles float32_triangles;
extern const Triangles float64_triangles;
