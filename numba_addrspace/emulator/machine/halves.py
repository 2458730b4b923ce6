"""16-bit floats, by way of float64. Few processors have the instructions that LLVM would want."""

import math

import numpy as np

from numba_addrspace.emulator.machine.native import native, service
from numba_addrspace.emulator.machine.state import Machine

ROUNDINGS = ("rn", "rz", "rd", "ru")
_NEAREST, _TO_ZERO, _DOWN, _UP = range(4)
_SIGN, _INFINITY, _NAN, _ONE_IN_ULPS = 0x8000, 0x7C00, 0x7FFF, 1 << 10


@native
def _from_half(bits: int) -> float:
    exponent, fraction = divmod(bits & ~_SIGN, _ONE_IN_ULPS)
    if bits & _INFINITY == _INFINITY:
        magnitude = math.nan if fraction else math.inf
    else:
        magnitude = (fraction + _ONE_IN_ULPS * (exponent > 0)) * 2.0 ** (max(exponent, 1) - 25)
    return -magnitude if bits & _SIGN else magnitude


@native
def _to_half(value: float, rounding: int) -> int:
    if math.isnan(value):
        return _NAN
    sign = _SIGN if math.copysign(1, value) < 0 else 0
    if math.isinf(value):
        return sign | _INFINITY
    exponent = max(math.frexp(value)[1] + 14, 1) if value else 1
    ulps = math.ldexp(abs(value), 25 - exponent)
    if rounding == _NEAREST:
        ulps, largest = np.rint(ulps), _INFINITY
    elif rounding == (_DOWN if sign else _UP):
        ulps, largest = np.ceil(ulps), _INFINITY
    else:
        ulps, largest = np.floor(ulps), _INFINITY - 1
    return sign | min((exponent - 1) * _ONE_IN_ULPS + int(ulps), largest)


@native
def _from_bfloat(bits: int) -> float:
    return float(np.uint32(bits << 16).view(np.float32))


@native
def _to_bfloat(value: float) -> int:
    if math.isnan(value):
        return _NAN
    if math.isfinite(value):
        unit = math.ldexp(1.0, max(math.frexp(value)[1], -125) - 8)
        value = np.rint(value / unit) * unit
    return int(np.float32(value).view(np.uint32)) >> 16


@service
def from_half(m: Machine, bits: int) -> float:
    return _from_half(bits)


@service
def to_half(m: Machine, value: float, rounding: int) -> int:
    return _to_half(value, rounding)


@service
def to_bfloat(m: Machine, value: float) -> int:
    return _to_bfloat(value)


@service
def add_f16(m: Machine, x: int, y: int) -> int:
    return _to_half(_from_half(x) + _from_half(y), _NEAREST)


@service
def add_bf16(m: Machine, x: int, y: int) -> int:
    return _to_bfloat(_from_bfloat(x) + _from_bfloat(y))
