"""The rules of an algorithm's operator, hooked into type inference.

They also hold wherever one of their types gets to, as when Numba's own code searches a tuple.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from numba import types

from numba_addrspace._numba import seams
from numba_addrspace.compiler.typing.extensions import first_answer
from numba_addrspace.lowering.core import unit
from numba_addrspace.types import promotion
from numba_addrspace.types.promotion import Marked


def _apply_to(operands: Sequence[types.Type]) -> bool:
    return any(isinstance(t, Marked) for t in operands) or unit.current().as_numpy


@seams.resolve_function
def _call_as_numpy(
    stock: Callable[..., Any], context: Any, function: Any, args: Any, kws: Any
) -> Any:
    key = getattr(function, "typing_key", function)
    named = dict(kws)
    takes_any = isinstance(function, types.Dispatcher | types.NumberClass) or key is bool
    if takes_any or not isinstance(key, Hashable) or not _apply_to([*args, *named.values()]):
        return stock(context, function, args, kws)
    if (signature := promotion.own_signature(key, args)) is not None:
        return signature
    named = dict(zip(named, promotion.plain_for(key, list(named.values())), strict=True))
    calls = [promotion.arguments(key, args)]
    # Some functions, such as `selp`, want all their floats alike.
    if promotion.WEAK_FLOAT in args and (common := promotion.widest_float(args)):
        calls.append(tuple(map(promotion.plain, promotion.with_weak_as(common, args))))
    attempts = (functools.partial(stock, context, function, call, named) for call in calls)
    if (signature := first_answer(attempts)) is None:
        return None
    return signature.replace(return_type=promotion.result(key, args, signature.return_type))


@seams.unify_pairs
def _unify_as_numpy(
    stock: Callable[..., Any], context: Any, first: types.Type, second: types.Type
) -> Any:
    if first == second or not _apply_to([first, second]):
        return stock(context, first, second)
    plain = map(promotion.plain, (first, second))
    return promotion.unified(first, second) or stock(context, *plain)
