"""Ufuncs of complex numbers, in the precision of their parts.

The inverse functions are those of W. Kahan, "Branch Cuts for Complex Elementary Functions" (1987),
so the sign of a zero picks the side of a cut.
"""

import math
from typing import Any

import numpy as np

from numba_addrspace.lowering.ufuncs.real_formulas import largest
from numba_addrspace.lowering.ufuncs.traced import formula


def _scaled(z: Any, factor: Any) -> Any:
    return (z.real * factor).plus_i(z.imag * factor)


def _times_i(z: Any) -> Any:
    return (-z.imag).plus_i(z.real)


def _over_i(z: Any) -> Any:
    return z.imag.plus_i(-z.real)


def _times(size: Any, factor: Any) -> Any:
    """Multiply, but keep a factor of zero even if `size` has overflowed."""
    return np.where(factor == 0, factor * np.copysign(1, size), size * factor)


def _shifted(z: Any, by: float) -> Any:
    """Add a real number, and keep the sign of an imaginary zero."""
    return (z.real + by).plus_i(z.imag)


formula("c", np.add)(lambda z, w: (z.real + w.real).plus_i(z.imag + w.imag))
formula("c", np.subtract)(lambda z, w: (z.real - w.real).plus_i(z.imag - w.imag))
formula("c", np.positive)(lambda z: z)
formula("c", np.negative)(lambda z: (-z.real).plus_i(-z.imag))
formula("c", np.square)(lambda z: z * z)
formula("c", np.reciprocal)(lambda z: 1 / z)
formula("c", np.absolute)(lambda z: np.hypot(z.real, z.imag))
formula("c", np.rint)(lambda z: np.rint(z.real).plus_i(np.rint(z.imag)))
formula("c", np.isinf)(lambda z: np.isinf(z.real) | np.isinf(z.imag))
formula("c", np.isfinite)(lambda z: np.isfinite(z.real) & np.isfinite(z.imag))


@formula("c", np.multiply)
def _multiply(z: Any, w: Any) -> Any:
    return (z.real * w.real - z.imag * w.imag).plus_i(z.real * w.imag + z.imag * w.real)


@formula("c", np.sign)
def _sign(z: Any) -> Any:
    size, is_wide, is_tall = abs(z), np.isinf(z.real), np.isinf(z.imag)
    unit = (z.real / size).plus_i(z.imag / size)
    zero = size.constant(0)
    unit = np.where(is_wide & ~is_tall, np.sign(z.real).plus_i(zero), unit)
    unit = np.where(is_tall & ~is_wide, zero.plus_i(np.sign(z.imag)), unit)
    return np.where(size == 0, 0, unit)


@formula("c", np.sqrt)
def _sqrt(z: Any) -> Any:
    is_large = (abs(z.real) > 1) | (abs(z.imag) > 1)
    root = np.where(is_large, z.real.constant(0.5), 2.0**16)  # of a scale that keeps it in range
    x, y = abs(z.real) * root * root, z.imag * root * root
    major = np.where(np.isinf(y), math.inf, np.sqrt((np.hypot(x, y) + x) * 0.5) / root)
    minor = np.where(np.isinf(y) | (major == 0), major, abs(z.imag) / (2 * major))
    is_left = z.real < 0
    imaginary = np.copysign(np.where(is_left, major, minor), z.imag)
    real: Any = np.where(is_left, minor, major)
    return real.plus_i(imaginary)


def _polar(size: Any, angle: Any) -> Any:
    turned = (size * np.cos(angle)).plus_i(_times(size, np.sin(angle)))
    return np.where((size == 0) & ~np.isfinite(angle), 0, turned)


formula("c", np.exp)(lambda z: _polar(np.exp(z.real), z.imag))
formula("c", np.exp2)(lambda z: _polar(np.exp2(z.real), z.imag * math.log(2)))


@formula("c", np.expm1)
def _expm1(z: Any) -> Any:
    real = np.expm1(z.real) * np.cos(z.imag) - 2 * np.square(np.sin(z.imag * 0.5))
    return real.plus_i(np.exp(z.real) * np.sin(z.imag))


@formula("c", np.log)
def _log(z: Any) -> Any:
    x, y = abs(z.real), abs(z.imag)
    major, minor = np.where(x > y, x, y), np.where(x > y, y, x)
    near_one = np.log1p((major - 1) * (major + 1) + minor * minor) * 0.5
    is_huge = major > largest(x) / 2
    size = abs(np.where(is_huge, _scaled(z, 0.5), z))
    elsewhere = np.log(size) + np.where(is_huge, math.log(2), x.constant(0))
    real = np.where((size > 0.75) & (size < 1.5), near_one, elsewhere)
    return real.plus_i(np.arctan2(z.imag, z.real))


formula("c", np.log2)(lambda z: _scaled(np.log(z), 1 / math.log(2)))
formula("c", np.log10)(lambda z: _scaled(np.log(z), 1 / math.log(10)))
formula("c", np.log1p)(lambda z: np.log(_shifted(z, 1)))


@formula("c", np.power, np.float_power)
def _power(z: Any, w: Any) -> Any:
    """Small whole powers are products, as in NumPy, so that `1j ** 2` is exactly -1."""
    count = abs(w.real)
    is_small = (w.imag == 0) & (count == np.rint(count)) & (count < 128)
    product, square = z.constant(1), z
    for _ in range(7):
        half = np.floor(count * 0.5)
        product = np.where(count != 2 * half, product * square, product)
        square, count = square * square, half
    product = np.where(w.real < 0, 1 / product, product)
    power = np.where(is_small, product, np.exp(w * np.log(z)))
    of_zero = np.where(w.real > 0, z.constant(0), complex(math.nan, math.nan))
    return np.where((abs(z) == 0) & (abs(w) != 0), of_zero, power)


@formula("c", np.sinh)
def _sinh(z: Any) -> Any:
    x, y = z.real, z.imag
    return (np.sinh(x) * np.cos(y)).plus_i(_times(np.cosh(x), np.sin(y)))


@formula("c", np.cosh)
def _cosh(z: Any) -> Any:
    x, y = z.real, z.imag
    return (np.cosh(x) * np.cos(y)).plus_i(_times(np.sinh(x), np.sin(y)))


@formula("c", np.tanh)
def _tanh(z: Any) -> Any:
    real, tangent, secant = np.tanh(z.real), np.tan(z.imag), 1 / np.cosh(z.real)
    divisor = 1 + np.square(real * tangent)
    return (real * (1 + tangent * tangent) / divisor).plus_i(tangent / divisor * secant * secant)


@formula("c", np.arcsin)
def _arcsin(z: Any) -> Any:
    below, above = np.sqrt(_shifted(-z, 1)), np.sqrt(_shifted(z, 1))
    real = np.arctan2(z.real, (below * above).real)
    return real.plus_i(np.arcsinh(below.real * above.imag - below.imag * above.real))


@formula("c", np.arccos)
def _arccos(z: Any) -> Any:
    below, above = np.sqrt(_shifted(-z, 1)), np.sqrt(_shifted(z, 1))
    real = 2 * np.arctan2(below.real, above.real)
    return real.plus_i(np.arcsinh(above.real * below.imag - above.imag * below.real))


@formula("c", np.arccosh)
def _arccosh(z: Any) -> Any:
    below, above = np.sqrt(_shifted(z, -1)), np.sqrt(_shifted(z, 1))
    real = np.arcsinh(below.real * above.real + below.imag * above.imag)
    return real.plus_i(2 * np.arctan2(below.imag, above.real))


@formula("c", np.arctanh)
def _arctanh(z: Any) -> Any:
    x, y = abs(z.real), z.imag
    distance = np.hypot(1 - x, y)
    real = np.log1p(4 * (x / distance) / distance) * 0.25
    imaginary = np.arctan2(2 * y, (1 - x) * (1 + x) - y * y) * 0.5
    return np.copysign(real, z.real).plus_i(imaginary)


formula("c", np.sin)(lambda z: _over_i(np.sinh(_times_i(z))))
formula("c", np.cos)(lambda z: np.cosh(_times_i(z)))
formula("c", np.tan)(lambda z: _over_i(np.tanh(_times_i(z))))
formula("c", np.arcsinh)(lambda z: _over_i(np.arcsin(_times_i(z))))
formula("c", np.arctan)(lambda z: _over_i(np.arctanh(_times_i(z))))
