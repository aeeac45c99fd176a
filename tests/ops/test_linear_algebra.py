"""Einsum, factors, solutions and determinants."""

import numpy as np
import pytest
import tensorflow as tf

from ops.harness import COMPLEX, agreement, case, integers, reals, refusals

raw = tf.raw_ops
linalg = tf.linalg
LARGE = 150  # three panels, the last of them narrow
SMALL = [((3, 4, 4), dtype) for dtype in (np.float32, np.float64, *COMPLEX)]
SMALL += [(shape, np.float32) for shape in ((1, 1), (0, 0), (0, 3, 3), (2, 1, 3, 3))]
SQUARES = [*SMALL, ((2, LARGE, LARGE), np.float64)]


def einsum(equation, *inputs):
    return raw.Einsum(inputs=list(inputs), equation=equation)


test_einsum = agreement(
    *(
        case(einsum, equation, *(reals(*shape) for shape in shapes))
        for equation, *shapes in [
            ("->", []),
            ("ijk->ki", [2, 3, 4]),
            ("ii->", [3, 3]),
            ("ijiji->ji", [2, 3, 2, 3, 2]),
            ("ij->jii", [2, 3]),
            ("i...j->j...", [2, 3, 4, 5]),
            (",i->i", [], [3]),
            ("i,i->", [5], [5]),
            ("i,j->ji", [2], [3]),
            ("ij,jk->ik", [2, 0], [0, 3]),
            ("ji,kj->ik", [4, 5], [3, 4]),
            ("abc,cde->abde", [2, 3, 4], [4, 2, 5]),
            ("aecd,abcd->acbe", [2, 3, 4, 5], [2, 6, 4, 5]),
            ("iij,jkl->ik", [3, 3, 2], [2, 4, 5]),
            ("...ij,...jk->...ik", [2, 1, 3, 4], [5, 4, 2]),
            ("i...,...i->...", [3, 1, 2], [0, 1, 3]),
            ("ab,ab->aab", [2, 3], [2, 3]),
        ]
    ),
    case(einsum, "ij,kj->ki", integers(2, 3), integers(4, 3)),
    *(case(einsum, "ij,j->i", reals(2, 3, dtype=t), reals(3, dtype=t)) for t in (np.half, complex)),
    case(linalg.cross, reals(4, 2, 3), reals(4, 2, 3)),
    case(linalg.cross, integers(3), integers(3)),
    case(raw.SparseMatMul, a=reals(3, 2), b=reals(3, 4), transpose_a=True),
)


def regular(shape, dtype):
    """Well conditioned, and with its largest elements off the diagonal, so that rows must move."""
    return np.roll(triangular(shape, dtype), 1, -1)


def triangular(shape, dtype):
    """Either triangle is well conditioned."""
    order = max(shape[-1], 1)
    return (reals(*shape, dtype=dtype) / (2 * order**0.5) + 3 * np.eye(shape[-1])).astype(dtype)


def definite(shape, dtype):
    """Above its diagonal lies what must not be read."""
    x = triangular(shape, dtype)
    return np.where(np.tri(shape[-1]), x @ x.conj().swapaxes(-1, -2), np.nan).astype(dtype)


def side(shape, dtype, columns=2):
    return reals(*shape[:-1], columns, dtype=dtype)


test_triangles = agreement(
    *(case(linalg.cholesky, definite(*kind)) for kind in SQUARES),
    case(linalg.cholesky, definite((70, 70), complex)),
    *(case(linalg.cholesky, definite((19, n, n), np.float32)) for n in (1, 3, 7, 17, 37, 67)),
    case(linalg.cholesky, definite((9, 5, 5), float)),
    case(linalg.cholesky, np.float32([[[4, 0], [2, last]] for last in (5, 1, 0) * 3])).gives(
        np.float32([[[2, 0], [1, 2]], *[[[np.nan, 0], [np.nan, np.nan]]] * 2] * 3)
    ),
    *(case(linalg.cholesky, definite((n, n), np.float32)) for n in (16, 37, 513, 701)),
    case(lambda x: linalg.cholesky(x)[:, ::50], definite((2, 530, 530), float)),
    case(linalg.cholesky, -np.eye(520, dtype=np.float32)).gives(
        np.where(np.tri(520), np.nan, 0).astype(np.float32)
    ),
    *(
        case(linalg.triangular_solve, triangular((n, n), np.float32), reals(n, columns))
        for n, columns in ((33, 83), (130, 49), (401, 1), (401, 70))
    ),
    # For a matrix that is not definite, TensorFlow leaves the upper triangle uninitialised.
    case(
        lambda x: linalg.band_part(linalg.cholesky(x), -1, 0),
        np.float32([[[4, 0], [2, 5]], [[1, 0], [2, 1]], [[1, 0], [1, 1]]]),
    ),
    *(case(linalg.triangular_solve, triangular(*kind), side(*kind)) for kind in SQUARES),
    *(
        case(linalg.triangular_solve, triangular(*kind), side(*kind), lower, adjoint)
        for kind in (((4, 4), complex), ((70, 70), np.float32))
        for lower, adjoint in ((True, True), (False, False), (False, True))
    ),
    *(
        case(
            linalg.triangular_solve,
            triangular((count, n, n), dtype),
            reals(count, n, columns, dtype=dtype),
            lower,
            adjoint,
        )
        for count, n, columns, dtype, lower, adjoint in (
            (8, 1, 1, np.float32, True, False),
            (37, 2, 1, np.float32, True, False),
            (19, 5, 3, np.float32, False, True),
            (21, 7, 12, float, False, False),
            (9, 40, 2, np.float32, True, True),
            (19, 4, 13, np.float32, True, False),
        )
    ),
    case(linalg.triangular_solve, definite((70, 70), float), reals(70, 3, dtype=float)),
    case(linalg.triangular_solve, triangular((2, 1, 3, 3), np.float32), reals(4, 3, 20)),
    case(linalg.triangular_solve, triangular((3, 3), np.float32), reals(3, 0)),
)


def by_lu(x, right):
    return linalg.lu(x), linalg.solve(x, right), linalg.inv(x), linalg.det(x), linalg.slogdet(x)


SINGULAR = np.float32([[[1, 2], [2, 4]], [[0, 0], [0, 1]]])

test_lu = agreement(
    *(case(by_lu, regular(*kind), side(*kind)) for kind in SQUARES),
    case(linalg.lu, reals(2, 70, 70, dtype=float), tf.int64).within(1e-10),
    case(linalg.solve, regular((4, 4), complex), side((4, 4), complex), adjoint=True),
    case(linalg.inv, regular((4, 4), complex), adjoint=True),
    case(linalg.inv, regular((4, 4), np.half)),
    *(case(f, SINGULAR) for f in (linalg.det, linalg.slogdet)),
    case(linalg.det, np.diag(np.float32([1e30, 1e30, -1e-30, 1e-30]))),
)

test_qr = agreement(
    *(
        case(linalg.qr, reals(*shape, dtype=dtype), full).within(tolerance)
        for shape, dtype, tolerance in [
            ((2, 5, 3), np.float32, 1e-5),
            ((3, 5), np.complex128, 1e-12),
            ((4, 4), np.complex64, 1e-5),
            ((0, 4, 2), np.float32, 0),
            ((LARGE, 70), np.float64, 1e-12),
        ]
        for full in (False, True)
    ),
    case(linalg.qr, reals(70, 90, dtype=complex)).within(1e-11),
    *(case(linalg.qr, x) for x in (np.zeros((3, 2)), -np.eye(3), reals(1, 1))),
)


def by_svd(x, full):
    """What does not depend on the signs of the vectors."""
    s, u, v = linalg.svd(x, full)
    count = min(x.shape[-2:])
    scaled = u[..., :count] * tf.cast(s[..., None, :], x.dtype)
    whole = tf.matmul(scaled, v[..., :count], adjoint_b=True)
    return s, whole, tf.matmul(u, u, adjoint_a=True), tf.matmul(v, v, adjoint_a=True)


def by_eigenvalues(x):
    e, v = linalg.eigh(x)
    return e, tf.matmul(v * e[..., None, :], v, adjoint_b=True), tf.matmul(v, v, adjoint_a=True)


RANK_TWO = reals(5, 2, dtype=float) @ reals(2, 4, dtype=float)


def hard_spectra(order, dtype):
    """Repeated, graded and nearly equal eigenvalues, and residues that underflow."""
    q = np.linalg.qr(reals(order, order, dtype=dtype))[0]
    spectra = np.arange(order) % 3 - 1, np.logspace(0, -20, order), np.ones(order)
    wilkinson = np.diag(abs(np.arange(order) - order // 2)) + np.eye(order, k=-1)
    matrices = [*((q * each) @ q.conj().T for each in spectra), wilkinson / order]
    return np.stack([*matrices, np.eye(order), np.ones((order, order)) / order]).astype(dtype)


test_hard_spectra = pytest.mark.long(
    agreement(
        *(
            case(function, hard_spectra(order, dtype))
            for function in (by_eigenvalues, lambda x: by_svd(x, False))
            for order, dtype in ((67, np.float64), (21, np.float32), (6, np.complex128))
        ),
    )
)

test_spectra = agreement(
    case(by_svd, reals(2, 5, 3), False),
    case(by_svd, reals(4, 7, dtype=complex), True),
    *(case(by_svd, x, True) for x in (RANK_TWO, np.zeros((5, 4)), reals(1, 1), reals(0, 3, 2))),
    case(lambda x: linalg.svd(x * 1e30, compute_uv=False) / 1e30, reals(30, 20)),
    *(case(by_eigenvalues, x) for x in (reals(2, 3, 3), reals(4, 4, dtype=complex), reals(0, 0))),
    case(linalg.lstsq, reals(0, 3), reals(0, 2), fast=False).gives(np.zeros((3, 2), np.float32)),
    case(by_eigenvalues, np.diag([1.0, -1, 0, 1])),
    *(
        case(raw.MatrixSolveLs, matrix=x, rhs=side(x.shape, x.dtype), l2_regularizer=0.5, fast=fast)
        for x, fast in [
            (reals(2, 5, 3), True),
            (reals(2, 4, dtype=complex), True),
            (RANK_TWO, False),
        ]
    ),
)

test_refusals = refusals(
    ("have the same label", case(einsum, "ij,jk->ik", reals(2, 3), reals(1, 3))),
    ("does not fit a rank of 1", case(einsum, "ij->i", reals(2))),
    ("differ in size", case(einsum, "ii->i", reals(2, 3))),
    ("ellipsis too", case(einsum, "...i->i", reals(2, 3))),
    ("must be square", case(linalg.cholesky, reals(2, 3))),
    ("rank at least 2", case(linalg.det, reals(3))),
    ("rank at least 2", case(linalg.qr, reals())),
    ("as many rows", case(linalg.triangular_solve, reals(3, 3), reals(2, 1))),
    ("batch axes must be the same", case(linalg.solve, reals(2, 3, 3), reals(3, 1))),
    ("not invertible", case(linalg.inv, SINGULAR)),
    ("lacks full rank", case(raw.MatrixSolveLs, matrix=SINGULAR, rhs=SINGULAR, l2_regularizer=0.0)),
    ("end in 3", case(linalg.cross, reals(2), reals(2))),
)
