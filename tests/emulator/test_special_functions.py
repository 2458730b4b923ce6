"""libdevice's special functions, against mpmath."""

import math
from fractions import Fraction

import numpy as np
import pytest

from tests.emulator.test_arithmetic import apply, check, pairs
from tests.support import launches

mpmath = pytest.importorskip("mpmath")
pytestmark = [launches, pytest.mark.parametrize("dtype", ["f4", "f8"])]


def inverse_of_erfc(y):
    """mpmath's `erfinv` would need as many digits as `y` has leading zeros."""
    if y > 1e-10:
        return mpmath.erfinv(1 - y)
    return mpmath.findroot(lambda x: mpmath.log(mpmath.erfc(x) / y), mpmath.sqrt(-mpmath.log(y)))


ANGLES = [1e-20, -0.1, 0.25, 0.4999, 0.75, -0.9999, 1.3, 1000.2, -7.6]
CHANCES = [1e-300, 1e-37, 1e-9, 0.01, 0.2499, 0.2501, 0.4999, 0.51, 0.7, 0.8, 0.999999]
INF, NAN = math.inf, math.nan
# The exact function, where to compare with it, and the values at the edges.
SPECIAL = {
    "sinpi": (mpmath.sinpi, ANGLES, {-0.0: -0.0, 1: 0.0, -3: -0.0, 2.0**60: 0.0, INF: NAN}),
    "cospi": (mpmath.cospi, ANGLES, {0.5: 0.0, -1.5: 0.0, 3: -1, 2.0**60: 1, INF: NAN}),
    "rcbrt": (lambda x: mpmath.sign(x) / mpmath.cbrt(abs(x)), ANGLES, {-0.0: -INF, INF: 0.0}),
    "erfcx": (
        lambda x: mpmath.exp(x * x) * mpmath.erfc(x),
        [-9.1, -1, 0, 0.3, 5.7, 25.9, 26.1, 1e4],
        {-30: INF, -INF: INF, INF: 0.0},
    ),
    "normcdf": (mpmath.ncdf, [-36.7, -12.3, -2, -0.1, 0, 1.1, 9], {-INF: 0.0, INF: 1}),
    "erfinv": (
        mpmath.erfinv,
        [1e-30, -1e-3, 0.4999, -0.5001, 0.9, 0.999999],
        {-0.0: -0.0, 1: INF, -1: -INF, 1.5: NAN},
    ),
    "erfcinv": (inverse_of_erfc, [2 * p for p in CHANCES], {0: INF, 2: -INF, -1: NAN, 3: NAN}),
    "normcdfinv": (
        lambda p: -mpmath.sqrt(2) * inverse_of_erfc(2 * p),
        CHANCES,
        {0: -INF, 1: INF, 2: NAN},
    ),
}


@pytest.mark.parametrize("name", SPECIAL)
def test_special_functions(name, dtype):
    exact, inside, edges = SPECIAL[name]
    x, edges = np.array(inside, dtype), edges | {NAN: NAN}
    x = x[(x != 0) | (np.array(inside) == 0)]  # float32 has no room for the smallest
    with mpmath.workdps(60):
        expected = np.array([float(exact(mpmath.mpf(float(each)))) for each in x], dtype)
    call = f"libdevice.{name}{'f' * (dtype == 'f4')}(x)"
    result = apply([call], np.append(x, np.array(list(edges), dtype)))[call]
    np.testing.assert_array_max_ulp(result[: len(x)], expected, 8)
    assert list(map(repr, result[len(x) :].tolist())) == [repr(float(y)) for y in edges.values()]


def test_functions_with_two_results(dtype):
    x, y = pairs([0.5, -1.5, 2.5, 7.3, -100.25, 1e10], dtype)
    f, quotients = (
        "f" * (dtype == "f4"),
        [Fraction(float(a)) / Fraction(float(b)) for a, b in zip(x, y)],
    )
    expected = {
        f"libdevice.remquo{f}(x, y)[0]": [math.remainder(a, b) for a, b in zip(x, y)],
        f"np.fmod(float64(libdevice.remquo{f}(x, y)[1]), 8.0)": [
            math.copysign(abs(round(q)) % 8, q) for q in quotients
        ],
        f"libdevice.sincospi{f}(x)[0]": [float(mpmath.sinpi(float(a))) for a in x],
        f"libdevice.sincospi{f}(x)[1]": [float(mpmath.cospi(float(a))) for a in x],
    }
    check(apply(list(expected), x, y), expected, rtol=4 * np.finfo(dtype).eps)
