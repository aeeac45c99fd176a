"""Special and trigonometric functions. tests/unit/test_special.c measures their primitives."""

import mpmath
import numpy as np
import pytest
import tensorflow as tf

from ops.harness import COMPLEX, EDGES, FLOATS, agreement, case, reals

m = tf.math
ANALYTIC = [m.exp, m.expm1, m.log, m.log1p, m.sin, m.cos, m.tan, m.sinh, m.cosh, m.tanh, m.sigmoid]
ANALYTIC += [m.asin, m.acos, m.atan, m.asinh, m.acosh, m.atanh]
REAL = [m.erf, m.erfc, m.erfinv, m.ndtri, m.lgamma, m.digamma]
ORDERS = np.float64([-1, 0, 0.5, 1, 2, 3, 7, np.nan])[:, None]
PLACES = np.float64([-2, -1.25, 0, 0.3, 1, 6.5, 40, np.nan])

test_real = agreement(
    *(case(f, x) for f in ANALYTIC + REAL for x in (EDGES, reals(9, dtype=float))),
    *(case(f, reals(9, dtype=t)) for f in (m.tan, m.asinh, m.erf) for t in FLOATS[:2]),
    case(m.atan2, EDGES[:, None], EDGES),
)

# On the branch cuts, where the sign of a zero matters, and far out.
CUTS = np.array([complex(x, y) for x in (3, -3) for y in (0.0, -0.0)] + [0, 200 + 1j, -200 + 1j])
BRANCHED = {m.asin: np.arcsin, m.acos: np.arccos, m.acosh: np.arccosh, m.atanh: np.arctanh}

test_complex = agreement(
    *(case(f, reals(9, dtype=t)) for f in ANALYTIC for t in COMPLEX),
    *(case(f, CUTS).gives(exact(CUTS)) for f, exact in BRANCHED.items()),
    *(case(f, CUTS) for f in (m.tanh, m.sigmoid, m.log1p, m.sinh, m.cosh)),
)

test_series = agreement(
    *(case(f, ORDERS, PLACES).within(1e-10) for f in (m.igamma, m.igammac, m.zeta, m.polygamma)),
    *(case(f, reals(3, 1, low=1, high=9), reals(4, low=0, high=9)) for f in (m.igamma, m.zeta)),
    case(m.betainc, *np.meshgrid(ORDERS[:-1], ORDERS[:-1], [-1, 0, 0.2, 0.9, 1, 2])),
    case(m.betainc, reals(5, low=0), np.float32(3), reals(5, low=0, high=1)),
    case(m.igamma, reals(0, 2), reals()),
)


def sizes(lowest, highest):
    return np.geomspace(lowest, highest, 150)


def assert_within(ulp, shoal, table, dtype):
    """Each row has a function, its exact form and its arguments."""
    arguments = [x.astype(dtype) for _, _, x in table]
    results = shoal.call(lambda *xs: [r[0](x) for r, x in zip(table, xs, strict=True)], *arguments)
    with mpmath.workprec(100):
        for (function, exact, _), x, got in zip(table, arguments, results, strict=True):
            expected = np.array([float(exact(mpmath.mpf(float(each)))) for each in x])
            errors = np.abs(got - expected) / np.spacing(np.abs(expected).astype(dtype))
            assert errors.max() <= ulp, (function.__name__, x[errors.argmax()])


def ndtri(p):
    start = -mpmath.sqrt(-2 * mpmath.log(p))
    return mpmath.findroot(lambda x: mpmath.log(mpmath.ncdf(x) / p), start)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_formulas_are_within_a_few_ulp(shoal, dtype):
    ends = np.finfo(dtype)
    tiny, huge, overflow = ends.tiny * 4, ends.max / 2, np.log(ends.max) + 0.5
    to_one = np.concatenate([sizes(tiny, 0.9), 1 - sizes(ends.eps, 0.9)])
    table = [
        (m.tan, mpmath.tan, sizes(tiny, huge)),
        (m.sinh, mpmath.sinh, np.concatenate([sizes(tiny, 1), -sizes(0.1, overflow)])),
        (m.cosh, mpmath.cosh, sizes(1e-3, overflow)),
        (m.asin, mpmath.asin, to_one),
        (m.acos, mpmath.acos, np.concatenate([to_one, -to_one])),
        (m.atan, mpmath.atan, sizes(tiny, huge)),
        (m.asinh, mpmath.asinh, np.concatenate([sizes(tiny, huge), -sizes(0.01, 1e10)])),
        (m.acosh, mpmath.acosh, 1 + np.concatenate([sizes(ends.eps, 1e10), sizes(1, huge)])),
        (m.atanh, mpmath.atanh, to_one),
        (m.ndtri, ndtri, np.concatenate([sizes(tiny, 0.1), sizes(0.01, 0.499)])),
    ]
    assert_within(4, shoal, table, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_generated_kernels_keep_the_stated_accuracy(shoal, dtype):
    def both_signs(highest):
        return np.concatenate([sizes(1e-3, highest), -sizes(1e-3, highest)])

    table = [
        (m.exp, mpmath.exp, both_signs(87)),
        (m.expm1, mpmath.expm1, both_signs(87)),
        (m.log, mpmath.log, sizes(1e-3, 1e3)),
        (m.log1p, mpmath.log1p, both_signs(0.99)),
        (m.tanh, mpmath.tanh, both_signs(20)),
        (m.sigmoid, mpmath.sigmoid, both_signs(87)),
        (m.softplus, lambda x: mpmath.log1p(mpmath.exp(x)), both_signs(87)),
        (m.erf, mpmath.erf, both_signs(6)),
        (m.erfc, mpmath.erfc, both_signs(9)),
        (m.erfinv, mpmath.erfinv, 1 - sizes(np.finfo(dtype).eps, 1.9)),
    ]
    assert_within(2 if dtype is np.float32 else 4, shoal, table, dtype)


def test_incomplete_gamma_of_large_orders(shoal):
    a = np.repeat([30, 1e3, 9e5, 2e6], 5)
    x = a + np.sqrt(a) * np.tile([-5, -1, 0, 1, 5], 4)
    expected = [float(mpmath.gammainc(*pair, regularized=True)) for pair in zip(a, x, strict=True)]
    np.testing.assert_allclose(shoal.call(m.igammac, a, x), expected, rtol=1e-8)
