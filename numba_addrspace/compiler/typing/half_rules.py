"""`float16` and `bfloat16` in type inference. Whatever stock can type keeps its type."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from numba import cuda, types

from numba_addrspace._numba import Conversion, bfloat16, seams
from numba_addrspace.compiler.typing.extensions import first_answer
from numba_addrspace.lowering.core import unit
from numba_addrspace.types.half_types import HALVES, MOVES, NUMBERS, unified_with_bfloat16, widened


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
        is_refused = isinstance(source, types.Complex) or isinstance(target, types.Literal)
        return None if is_refused else Conversion.unsafe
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
    """Give `float32` to a shuffle, and to a function of Python's that has no rule for a half."""
    key = getattr(function, "typing_key", function)
    if not (unit.current().typed and any(given in HALVES for given in args)):
        return stock(context, function, args, kws)
    wide = tuple(map(widened, args))
    if key in MOVES and len(args) == 3:
        moved = {args[1], args[2]} if key is cuda.selp else {args[1]}
        signature = stock(context, function, wide, kws)
        return moved.pop()(*args) if signature and len(moved) == 1 else signature
    is_pythons = inspect.isbuiltin(key) or key in (int, float, complex)
    calls = [args, wide] if is_pythons else [args]
    return first_answer(functools.partial(stock, context, function, call, kws) for call in calls)
