"""`float16` and `bfloat16` in type inference. Whatever stock can type keeps its type."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from numba import types

from numba_addrspace._numba import Conversion, bfloat16, seams
from numba_addrspace.compiler.typing.extensions import first_answer
from numba_addrspace.lowering.core import unit
from numba_addrspace.types.half_types import HALVES, NUMBERS, unified_with_bfloat16, widened


def _beside_bfloat16(first: types.Type, second: types.Type) -> types.Type | None:
    """Return the other number, if one of two in a typed function is a `bfloat16`."""
    if (first is bfloat16) == (second is bfloat16) or not unit.current().typed:
        return None
    other = second if first is bfloat16 else first
    return other if isinstance(other, NUMBERS) else None


@seams.can_convert
def _convert_halves(
    stock: Callable[..., Any], context: Any, source: types.Type, target: types.Type
) -> Conversion | None:
    """Add booleans and complex targets, rated so low that no overload is chosen differently."""
    rating = stock(context, source, target)
    if rating is None and _beside_bfloat16(source, target):
        is_possible = not isinstance(source, types.Complex) and not isinstance(
            target, types.Literal
        )
        return Conversion.unsafe if is_possible else None
    return rating


@seams.unify_pairs
def _unify_halves(
    stock: Callable[..., Any], context: Any, first: types.Type, second: types.Type
) -> types.Type | None:
    """Stock's rule for `bfloat16` calls itself without end."""
    if other := _beside_bfloat16(first, second):
        return unified_with_bfloat16(context, other)
    return stock(context, first, second)


@seams.resolve_function
def _type_halves(
    stock: Callable[..., Any], context: Any, function: Any, args: Any, kws: Any
) -> Any:
    """Give `float32` to any of Python's own functions that has no rule for a half."""
    key = getattr(function, "typing_key", function)
    is_pythons = inspect.isbuiltin(key) or key in (int, float, complex)
    if not (is_pythons and any(given in HALVES for given in args) and unit.current().typed):
        return stock(context, function, args, kws)
    calls = args, tuple(map(widened, args))
    return first_answer(functools.partial(stock, context, function, call, kws) for call in calls)
