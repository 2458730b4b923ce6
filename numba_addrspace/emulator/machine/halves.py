"""16-bit floats, by way of float64. Few processors have the instructions that LLVM would want.

A format is given by the number of bits in its fraction. The others, but for the sign, are exponent.
"""

import math

import numpy as np

from numba_addrspace.emulator.machine.native import service
from numba_addrspace.emulator.machine.state import Machine

FRACTION_BITS = {"f16": 10, "bf16": 7}
ROUNDINGS = ("rn", "rz", "rd", "ru")
_NEAREST, _TO_ZERO, _DOWN, _UP = range(4)
_SIGN, _NAN = 0x8000, 0x7FFF


@service
def from_half(m: Machine, bits: int, fraction_bits: int) -> float:
    one, bias = 1 << fraction_bits, _NAN >> fraction_bits + 1
    exponent, fraction = divmod(bits & ~_SIGN, one)
    if exponent > 2 * bias:
        magnitude = math.nan if fraction else math.inf
    else:
        ulps = float(fraction + one * (exponent > 0))
        magnitude = math.ldexp(ulps, max(exponent, 1) - bias - fraction_bits)
    return -magnitude if bits & _SIGN else magnitude


@service
def to_half(m: Machine, value: float, fraction_bits: int, rounding: int) -> int:
    if math.isnan(value):
        return _NAN
    one, bias = 1 << fraction_bits, _NAN >> fraction_bits + 1
    sign, infinity = _SIGN if math.copysign(1, value) < 0 else 0, _SIGN - one
    if math.isinf(value):
        return sign | infinity
    exponent = max(math.frexp(value)[1] - 1 + bias, 1) if value else 1
    ulps = math.ldexp(abs(value), bias + fraction_bits - exponent)
    if rounding == _NEAREST:
        ulps, largest = np.rint(ulps), infinity
    elif rounding == (_DOWN if sign else _UP):
        ulps, largest = np.ceil(ulps), infinity
    else:
        ulps, largest = np.floor(ulps), infinity - 1
    return sign | min((exponent - 1) * one + int(ulps), largest)
