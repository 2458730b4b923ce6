"""The sum, product and mean of an array of halves. They accumulate in `float32`, and round once."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import float32, types

from numba_addrspace._numba import bfloat16
from numba_addrspace.lowering.core.device_calls import calling, inlined
from numba_addrspace.types.half_types import HALVES


@inlined
def _sum(a: Any) -> Any:
    total = float32(0)
    for x in a.flat:
        total += x
    return total


@inlined
def _product(a: Any) -> Any:
    total = float32(1)
    for x in a.flat:
        total *= x
    return total


@inlined
def _mean(a: Any) -> Any:
    return _sum(a) / float32(a.size)


# By the keys that numba-cuda types them under. It has its own product and mean of `float16`.
_OF_BOTH = {np.sum: _sum, "array.sum": _sum}
_OF_BFLOAT16 = _OF_BOTH | {np.prod: _product, (types.Array, "prod"): _product}
_OF_BFLOAT16 |= {np.mean: _mean, (types.Array, "mean"): _mean}


def reduction(key: Any, operands: tuple[types.Type, ...]) -> Callable[..., ir.Value] | None:
    """Return the emitter of a call that is such a reduction. A method's operand is its array."""
    array = operands[0] if len(operands) == 1 else None
    if not (isinstance(array, types.Array) and array.dtype in HALVES and isinstance(key, Hashable)):
        return None
    if not (function := (_OF_BFLOAT16 if array.dtype == bfloat16 else _OF_BOTH).get(key)):
        return None

    def emit(context: Any, builder: ir.IRBuilder, held: ir.Value) -> ir.Value:
        result, call = calling(function, array)
        return context.cast(builder, call(context, builder, held), result, array.dtype)

    return emit
