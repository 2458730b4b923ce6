"""NumPy's elementwise functions on scalars. Stock lowers a third of the ufuncs that it types."""

import cmath
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from numba_addrspace._numba import seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.ufuncs import Traced, apply
from numba_addrspace.types.half_types import HALVES
from numba_addrspace.types.numpy_types.ufunc_loops import (
    Loop,
    is_elementwise,
    is_stocks,
    loop_of,
    real_type,
)
from numba_addrspace.types.structure import unless_none

_SAME_IN_CMATH = "sqrt exp log log10 sin cos tan sinh cosh tanh"
_OF_CMATH = {getattr(cmath, name): getattr(np, name) for name in _SAME_IN_CMATH.split()}


def in_numpy(function: Any, operands: Sequence[types.Type]) -> Any:
    """Return the function to compute. Numba's `cmath` works in `float64`, whatever it is given."""
    is_single = tuple(operands) == (types.complex64,) and unit.current().float32
    return (
        _OF_CMATH.get(function, function) if is_single and inspect.isbuiltin(function) else function
    )


def own_loop(function: Any, operands: Sequence[types.Type]) -> Loop | None:
    """Return how we compute a call, or None if it is stock's.

    What stock can compile keeps stock's types and values, unless the kernel asked for `float32`.
    """
    if not (is_elementwise(function) and (caller := unit.current()).typed):
        return None
    loop = loop_of(function, operands)
    if loop is None or not is_stocks(function):
        return loop
    is_single = caller.float32 and real_type(loop.operands[0]) == types.float32
    return loop if is_single or any(unless_none(given) in HALVES for given in operands) else None


@seams.get_lowering
def _lower_numpy(
    stock: Callable[..., Any], context: Any, function: Any, signature: Any, *args: Any, **kws: Any
) -> Any:
    key = in_numpy(getattr(function, "typing_key", function), signature.args)
    if own_loop(key, signature.args) is None:
        return stock(context, function, signature, *args, **kws)

    def lower(builder: ir.IRBuilder, values: Sequence[ir.Value], *loc: Any) -> ir.Value:
        pairs = zip(values, signature.args, strict=True)
        found = apply(key, [Traced(context, builder, *pair) for pair in pairs])
        if isinstance(found, tuple):
            return context.make_tuple(builder, signature.return_type, [x.value for x in found])
        return found.value

    return lower
