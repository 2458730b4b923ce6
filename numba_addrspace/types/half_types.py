"""The type rules of `float16` and `bfloat16`, where numba-cuda has none."""

from collections.abc import Iterable
from typing import Any

from numba import cuda, types

from numba_addrspace._numba import bfloat16, float16

HALVES = float16, bfloat16
NUMBERS = types.Boolean, types.Integer, types.Float, types.Complex, type(bfloat16)
# These give back one of the values that they are given, of which the first is their second operand.
MOVES = cuda.shfl_sync, cuda.shfl_up_sync, cuda.shfl_down_sync, cuda.shfl_xor_sync, cuda.selp


def listed(dtypes: Iterable[types.Type]) -> str:
    """Name them for a message. numba-cuda calls `bfloat16` by its name in C++."""
    return ", ".join(str(dtype).removeprefix("__nv_") for dtype in dtypes)


def widened(given: types.Type) -> types.Type:
    """Return `float32` in place of a half. It holds every value of both."""
    return types.float32 if given in HALVES else given


def unified_with_bfloat16(context: Any, other: types.Type) -> types.Type | None:
    """Return what holds a `bfloat16` or another number. The rule is NumPy's for `float16`."""
    if other == float16:
        return types.float32
    common = context.unify_pairs(float16, other)
    return bfloat16 if common == float16 else common
