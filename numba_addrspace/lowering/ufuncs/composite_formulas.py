"""NumPy's elementwise functions that are not ufuncs."""

import math
from typing import Any, cast

import numpy as np
from numba import types

from numba_addrspace.lowering.ufuncs.real_formulas import largest
from numba_addrspace.lowering.ufuncs.traced import Traced, formula

_NUMBERS = "biufc"

formula("biuf", np.fix)(np.trunc)
formula("biuf", np.isposinf)(lambda x: np.isinf(x) & (x > 0))
formula("biuf", np.isneginf)(lambda x: np.isinf(x) & (x < 0))
formula(_NUMBERS, np.isreal)(lambda x: x.imag == 0)
formula(_NUMBERS, np.iscomplex)(lambda x: x.imag != 0)


@formula("b", np.where)
def _where(condition: Traced, x: Traced, y: Traced) -> Traced:
    return x.like(x.builder.select(condition.value, x.value, y.value))


@formula(_NUMBERS, np.clip)
def _clip(x: Any, low: Any, high: Any) -> Any:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _power_of_ten(model: Traced, count: Any) -> Any:
    if not isinstance(count, Traced):
        with np.errstate(over="ignore"):
            return model.constant(np.float64(10) ** count)
    count = cast(Any, count)
    exact = np.power(10, np.minimum(count, 18)).astype(model.type)  # libdevice's may be an ulp off
    return np.where(count > 18, np.power(10, count.astype(model.type)), exact)


@formula("f", np.round, np.around)
def _round(x: Any, decimals: Any) -> Any:
    scale = _power_of_ten(x, abs(decimals))
    finer, coarser = np.rint(x * scale) / scale, np.rint(x / scale) * scale
    if isinstance(decimals, Traced):
        return np.where(decimals < 0, coarser, finer)
    return coarser if decimals < 0 else finer


@formula("iu", np.round, np.around)
def _round_integer(x: Any, decimals: Any) -> Any:
    """A tie goes to the even multiple."""
    wide = x.astype(types.int64 if x.kind == "i" else types.uint64)
    places = (
        decimals if isinstance(decimals, Traced) else wide.astype(types.int64).constant(decimals)
    )
    scale = np.power(10, np.clip(-places, 0, 18)).astype(wide.type)
    quotient, rest = np.divmod(wide, scale)
    is_above = 2 * rest + (quotient & 1) > scale
    rounded = (quotient + is_above.astype(wide.type)) * scale
    return np.where(places < -18, 0, rounded).astype(x.type)


formula("b", np.round, np.around)(lambda x, decimals: x)
formula("c", np.round, np.around)(lambda z, n: _round(z.real, n).plus_i(_round(z.imag, n)))


@formula("fc", np.isclose)
def _isclose(x: Any, y: Any, relative: Any, absolute: Any, equal_nan: Any) -> Any:
    is_near = (abs(x - y) <= absolute + relative * abs(y)) & np.isfinite(y)
    return is_near | (x == y) | (equal_nan & np.isnan(x) & np.isnan(y))


@formula("f", np.nan_to_num)
def _nan_to_num(x: Any, copy: Any, nan: Any, above: Any, below: Any) -> Any:
    finite = np.where(x == math.inf, largest(x) if above is None else above, x)
    finite = np.where(x == -math.inf, -largest(x) if below is None else below, finite)
    return np.where(np.isnan(x), nan, finite)


@formula("c", np.nan_to_num)
def _complex_nan_to_num(z: Any, *options: Any) -> Any:
    return _nan_to_num(z.real, *options).plus_i(_nan_to_num(z.imag, *options))


formula("biu", np.nan_to_num)(lambda x, *options: x)


@formula("fc", np.angle)
def _angle(z: Any, in_degrees: Any) -> Any:
    radians = np.arctan2(z.imag, z.real)
    return np.where(in_degrees, radians * (180 / math.pi), radians)


@formula("fc", np.sinc)
def _sinc(x: Any) -> Any:
    return np.where(x == 0, 1, np.sin(x * math.pi) / (x * math.pi))
