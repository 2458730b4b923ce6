"""Ufuncs of floats. Each computes in its operands' precision, with libdevice's functions of it."""

import functools
import math
from typing import Any

import numpy as np
from numba import types

from numba_addrspace._numba import as_dtype, bfloat16, float16, libdevice
from numba_addrspace.lowering.ufuncs.integer_formulas import COMPARISONS, define_instructions
from numba_addrspace.lowering.ufuncs.traced import Traced, formula

# The bits of each half's fraction, and its least normal exponent.
_HALF_FORMATS = {float16: (10, -14), bfloat16: (7, -126)}


def _from_libdevice(name: str, x: Traced, *others: Traced) -> Any:
    return x.call(getattr(libdevice, f"{name}f" if x.type == types.float32 else name), *others)


def _from_math(name: str, x: Traced, *others: Traced) -> Any:
    """These follow `fastmath=True`."""
    return x.call(getattr(math, name), *others)


define_instructions("f", {np.add: "fadd", np.subtract: "fsub", np.multiply: "fmul"})
define_instructions("f", {np.divide: "fdiv"})

_IN_MATH = "sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh hypot"
_IN_MATH += " floor ceil trunc fabs copysign fmod isinf isfinite"
for _name in _IN_MATH.split():
    formula("f", getattr(np, _name))(functools.partial(_from_math, _name))
formula("f", np.absolute)(np.fabs)
formula("f", np.arctan2)(functools.partial(_from_math, "atan2"))
formula("f", np.power, np.float_power)(functools.partial(_from_math, "pow"))
formula("f", np.modf)(functools.partial(_from_math, "modf"))
formula("f", np.cbrt)(functools.partial(_from_libdevice, "cbrt"))
formula("f", np.rint)(functools.partial(_from_libdevice, "rint"))

formula("f", np.positive, np.conjugate)(lambda x: x)
formula("f", np.negative)(lambda x: -0.0 - x)
formula("f", np.reciprocal)(lambda x: 1 / x)
formula("f", np.isnan)(lambda x: x != x)
formula("f", np.signbit)(lambda x: np.copysign(1, x) < 0)
formula("f", np.sign)(lambda x: np.where(x > 0, 1, np.where(x < 0, -1, abs(x))))
formula("f", np.heaviside)(lambda x, y: np.where(x == 0, y, np.where(x < 0, 0, np.sign(x))))


def _compare(symbol: str, x: Traced, y: Traced) -> Traced:
    compare = x.builder.fcmp_unordered if symbol == "!=" else x.builder.fcmp_ordered
    return x.like(compare(symbol, x.value, y.value), types.boolean)


for _ufunc, _symbol in COMPARISONS.items():
    formula("f", _ufunc)(functools.partial(_compare, _symbol))


@formula("f", np.divmod)
def _divmod(x: Any, y: Any) -> tuple[Any, Any]:
    """The quotient comes from the exact remainder, since `floor(x / y)` can be one too many."""
    rest = np.fmod(x, y)
    is_over = (rest != 0) & ((y < 0) != (rest < 0))
    quotient = (x - rest) / y
    quotient = np.where(is_over, quotient - 1, quotient)
    floor = np.floor(quotient)
    floor = np.where(quotient - floor > 0.5, floor + 1, floor)
    floor = np.where(quotient == 0, np.copysign(0, x / y), floor)
    rest = np.where(rest == 0, np.copysign(0, y), np.where(is_over, rest + y, rest))
    return np.where(y == 0, x / y, floor), rest


@formula("f", np.logaddexp)
def _logaddexp(x: Any, y: Any) -> Any:
    gap = np.where(x == y, 0, abs(x - y))  # two infinities are no distance apart
    return np.where(x > y, x, y) + np.log1p(np.exp(-gap))


@formula("f", np.logaddexp2)
def _logaddexp2(x: Any, y: Any) -> Any:
    gap = np.where(x == y, 0, abs(x - y))
    return np.where(x > y, x, y) + np.log1p(np.exp2(-gap)) / math.log(2)


@formula("f", np.frexp)
def _frexp(x: Traced) -> tuple[Traced, Any]:
    fraction, exponent = x.call(math.frexp)
    return fraction, np.where(np.isfinite(x), exponent, 0)


@formula("f", np.ldexp)
def _ldexp(x: Traced, exponent: Any) -> Traced:
    return x.call(math.ldexp, np.clip(exponent, -(2**16), 2**16).astype(types.int32))


def largest(x: Traced) -> float:
    """Return the largest finite number of the type that `x` is stored as."""
    if x.stored_as is None:
        return float(np.finfo(as_dtype(x.type)).max)
    bits, least = _HALF_FORMATS[x.stored_as]
    return (2 - 2.0**-bits) * 2.0 ** (1 - least)


@formula("f", np.nextafter)
def _nextafter(x: Any, y: Any) -> Any:
    nearest = x.call(math.nextafter, y)
    if x.stored_as is None:
        return nearest
    # The next `float32` lies between the two halves, so its exponent gives their distance.
    bits, least = _HALF_FORMATS[x.stored_as]
    exponent = np.frexp(np.maximum(abs(nearest), 2.0**least))[1]
    step = np.copysign(np.ldexp(x.constant(1), exponent - 1 - bits), nearest - x)
    size = np.where(np.isinf(x), largest(x), abs(x + step))
    return np.where((x < y) | (x > y), np.copysign(size, nearest), nearest)


@formula("f", np.spacing)
def _spacing(x: Any) -> Any:
    return np.nextafter(x, np.where(x < 0, x.constant(-math.inf), math.inf)) - x
