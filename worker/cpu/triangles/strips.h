// The body of float32.c and float64.c, which define Real, ROOT and a vector's two interleavings.
//
// Forward substitution takes a strip of columns at a time, which is copied so that vectors run
// along its rows. Cholesky's factor is made transposed, by the same substitution: each strip solves
// the system of the rows before it.
#include "common/base/numbers.h"
#include "common/base/vectorise.h"
#include "worker/cpu/triangles/triangles.h"

#include <glib.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

#define INLINED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

typedef Real Vector __attribute__((vector_size(LANE_BYTES), aligned(sizeof(Real)), may_alias));
typedef __typeof__((Vector){0} == (Vector){0}) Bits;

enum {
    LANES = sizeof(Vector) / sizeof(Real),
    VECTORS = STRIP_BYTES / sizeof(Vector),
    WIDTH = VECTORS * LANES,
    TILE_ROWS = STRIP_SPARE_ROWS,
};

INLINED Real *element(Matrix m, int64_t row, int64_t column) {
    return (Real *)m.data + row * m.row_stride + column * m.column_stride;
}

INLINED Matrix from(Matrix m, int64_t row, int64_t column) {
    return (Matrix){element(m, row, column), m.row_stride, m.column_stride};
}

INLINED Matrix transposed(Matrix m) {
    return (Matrix){m.data, m.column_stride, m.row_stride};
}

INLINED void transpose_square(Real *to, int64_t to_stride, const Real *source, int64_t stride) {
    Vector rows[LANES], mixed[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) rows[i] = *(const Vector *)(source + i * stride);
    UNROLLED for (int round = 0; round < __builtin_ctz(LANES); round++) {
        UNROLLED for (int i = 0; i < LANES; i += 2) {
            mixed[i] = __builtin_shufflevector(rows[i / 2], rows[(i + LANES) / 2], LOW_HALVES);
            mixed[i + 1] = __builtin_shufflevector(rows[i / 2], rows[(i + LANES) / 2], HIGH_HALVES);
        }
        UNROLLED for (int i = 0; i < LANES; i++) rows[i] = mixed[i];
    }
    UNROLLED for (int i = 0; i < LANES; i++) * (Vector *)(to + i * to_stride) = rows[i];
}

// The last square along each axis may overlap the one before it.
VECTORISED static void copy_matrix(Matrix to, Matrix source, int64_t rows, int64_t columns) {
    if (to.column_stride == 1 && source.column_stride == 1 && columns >= LANES) {
        for (int64_t i = 0; i < rows; i++)
            memcpy(element(to, i, 0), element(source, i, 0), (size_t)columns * sizeof(Real));
    } else if (rows < LANES || columns < LANES) {
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < columns; j++)
                *element(to, i, j) = *element(source, i, j);
    } else {
        for (int64_t j = 0; j < columns; j += LANES) {
            for (int64_t i = 0; i < rows; i += LANES) {
                int64_t row = MIN(i, rows - LANES), column = MIN(j, columns - LANES);
                transpose_square(element(to, row, column), MAX(to.row_stride, to.column_stride),
                                 element(source, row, column),
                                 MAX(source.row_stride, source.column_stride));
            }
        }
    }
}

// Rows of a strip, to be solved after those before them.
typedef struct {
    Vector *strip;
    Matrix lower; // whose row 0 is that of `start`
    int64_t start;
    int64_t end;
    bool factors; // these rows of `lower` are the strip's columns, and their diagonal is made here
} Rows;

INLINED void solve_tile(const Rows *rows, int64_t first, int vectors) {
    Vector *own = rows->strip + first * VECTORS, sums[TILE_ROWS][VECTORS];
    const Real *lower[TILE_ROWS];
    int64_t step = rows->lower.column_stride;
    UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
        lower[r] = element(rows->lower, MIN(first + r, rows->end - 1) - rows->start, 0);
        UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = own[r * VECTORS + v];
    }
    for (int64_t k = 0; k < first; k++) {
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
            Real factor = lower[r][k * step];
            UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] -=
                factor * rows->strip[k * VECTORS + v];
        }
    }
    UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
        if (first + r == rows->end)
            break;
        UNROLLED for (int q = 0; q < r; q++) {
            Real factor = lower[r][(first + q) * step];
            UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] -= factor * sums[q][v];
        }
        UNROLLED for (int v = 0; v < vectors; v++) own[r * VECTORS + v] = sums[r][v];
        Real pivot = lower[r][(first + r) * step];
        if (rows->factors)
            pivot = pivot > 0 ? ROOT(pivot) : NAN;
        UNROLLED for (int v = 0; v < vectors; v++) own[r * VECTORS + v] = sums[r][v] /= pivot;
        if (rows->factors)
            *element(rows->lower, first + r - rows->start, first + r) = pivot;
    }
}

VECTORISED static void solve_rows(Rows rows, int64_t columns) {
    int64_t vectors = divide_up(columns, LANES);
    for (int64_t first = rows.start; first < rows.end; first += TILE_ROWS) {
        // What lies left of a factor's diagonal is never read.
        int64_t skipped = rows.factors ? (first - rows.start) / LANES : 0;
        Rows part = rows;
        part.strip += skipped;
        if (vectors - skipped == 1)
            solve_tile(&part, first, 1);
        else if (vectors - skipped == 2)
            solve_tile(&part, first, 2);
        else if (vectors - skipped == 3)
            solve_tile(&part, first, 3);
        else
            solve_tile(&part, first, VECTORS);
    }
}

static void solve(Matrix lower, Matrix right, Matrix x, int64_t order, int64_t columns,
                  void *scratch) {
    Matrix strip = {scratch, WIDTH, 1};
    for (int64_t start = 0; start < columns; start += WIDTH) {
        int64_t width = MIN(WIDTH, columns - start);
        copy_matrix(strip, from(right, 0, start), order, width);
        solve_rows((Rows){scratch, lower, 0, order}, width);
        copy_matrix(from(x, 0, start), strip, order, width);
    }
}

static void factor(Matrix x, Matrix lower, int64_t order, void *scratch) {
    Matrix strip = {scratch, WIDTH, 1};
    for (int64_t start = 0; start < order; start += WIDTH) {
        int64_t width = MIN(WIDTH, order - start), end = start + width;
        copy_matrix(strip, transposed(from(x, start, 0)), end, width);
        solve_rows((Rows){scratch, lower, 0, start}, width);
        solve_rows((Rows){scratch, transposed(strip), start, end, true}, width);
        copy_matrix(transposed(from(lower, start, 0)), strip, end, width);
    }
    bool is_broken = isnan(*element(lower, order - 1, order - 1));
    for (int64_t i = 0; i < order; i++) {
        memset(element(lower, i, i + 1), 0, (size_t)(order - 1 - i) * sizeof(Real));
        for (int64_t j = 0; is_broken && j <= i; j++)
            *element(lower, i, j) = NAN;
    }
}

INLINED void take_roots(Real *restrict roots, const Real *restrict x) {
    for (int lane = 0; lane < LANES; lane++)
        roots[lane] = ROOT(x[lane]);
}

// Each lane has a matrix of its own.
VECTORISED static void factor_lanes(Vector *x, int64_t order) {
    for (int64_t j = 0; j < order; j++) {
        Vector *own = x + j * order, root = {0};
        for (int64_t i = j; i < order; i++) {
            Vector *row = x + i * order, rest = row[j];
            for (int64_t k = 0; k < j; k++)
                rest -= row[k] * own[k];
            if (i == j)
                take_roots((Real *)&root, (const Real *)&rest);
            // A root of zero, or of less, makes this NaN. An infinite one does not.
            row[j] = i > j ? rest / root : root + (1 / root) * 0;
        }
    }
    Vector last = x[order * order - 1];
    for (int64_t i = 0; i < order; i++)
        for (int64_t j = 0; j < order; j++)
            x[i * order + j] =
                j > i ? (Vector){0} : (Vector)((Bits)x[i * order + j] | ~(last >= 0));
}

static void factor_many(Matrix x, Matrix lower, int64_t order, int64_t count, void *scratch) {
    Matrix lanes = {scratch, 1, LANES};
    for (int64_t start = 0; start < count; start += LANES) {
        int64_t taken = MIN(LANES, count - start);
        copy_matrix(lanes, from(x, start, 0), taken, order * order);
        factor_lanes(scratch, order);
        copy_matrix(from(lower, start, 0), lanes, taken, order * order);
    }
}

// The strides of `x` count vectors.
VECTORISED static void solve_lanes(const Vector *lower, Matrix x, int64_t order, int64_t columns) {
    for (int64_t i = 0; i < order; i++) {
        for (int64_t j = 0; j < columns; j++) {
            Vector *column = (Vector *)x.data + j * x.column_stride;
            Vector rest = column[i * x.row_stride];
            for (int64_t k = 0; k < i; k++)
                rest -= lower[i * order + k] * column[k * x.row_stride];
            column[i * x.row_stride] = rest / lower[i * order + i];
        }
    }
}

// Dense matrices of `size` elements as the rows of one, from the matrix `start` on.
INLINED Matrix as_rows(Matrix first, int64_t size, int64_t start) {
    return from((Matrix){first.data, size, 1}, start, 0);
}

static void solve_many(Matrix lower, Matrix right, Matrix x, int64_t order, int64_t columns,
                       int64_t count, void *scratch) {
    int64_t square = order * order, size = order * columns;
    Matrix triangles = {scratch, 1, LANES}, sides = {(Vector *)scratch + square, 1, LANES};
    for (int64_t start = 0; start < count; start += LANES) {
        int64_t taken = MIN(LANES, count - start);
        copy_matrix(triangles, as_rows(lower, square, start), taken, square);
        copy_matrix(sides, as_rows(right, size, start), taken, size);
        solve_lanes(scratch, (Matrix){sides.data, x.row_stride, x.column_stride}, order, columns);
        copy_matrix(as_rows(x, size, start), sides, taken, size);
    }
}
