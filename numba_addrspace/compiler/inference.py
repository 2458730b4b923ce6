"""The type rules, hooked into Numba's type inference.

Whatever stock can type must still type. Where a rule has never heard of our types, the arguments
are widened until it applies.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from numba import types

from numba_addrspace import _numba
from numba_addrspace._numba import Conversion
from numba_addrspace.compiler import integers, recursion
from numba_addrspace.compiler.extensions import first_answer
from numba_addrspace.lowering import unit
from numba_addrspace.types import CUDAArray, CUDARecord, erase, is_typed, place, space_of
from numba_addrspace.types.alignment import WHOLE_AXIS, view_type
from numba_addrspace.types.array import Facts
from numba_addrspace.types.integers import widened
from numba_addrspace.types.promotion import of_one_type
from numba_addrspace.types.structure import convert_parts, homogenize, unify_parts


@_numba.array_conversion
def _convert_array(
    stock: Callable[..., Any], source: types.Array, context: Any, target: types.Type
) -> Conversion | None:
    """Stock takes any subclass for one of its own, and would narrow a generic array unasked."""
    return stock(source, context, target) if Facts.of(target) == Facts() else None


@_numba.record_conversion
def _convert_record(
    stock: Callable[..., Any], source: types.Record, context: Any, target: types.Type
) -> Conversion | None:
    return None if isinstance(target, CUDARecord) else stock(source, context, target)


@_numba.can_convert
def _can_convert(
    stock: Callable[..., Any], context: Any, source: types.Type, target: types.Type
) -> Conversion | None:
    rating = stock(context, source, target)
    return convert_parts(context, source, target) if rating is None else rating


@_numba.unify_pairs
def _unify(
    stock: Callable[..., Any], context: Any, first: types.Type, second: types.Type
) -> types.Type | None:
    if (unified := unify_parts(context, first, second)) is not None:
        return unified
    unified = stock(context, first, second)
    if _is_overloaded_method(first) and unified is not None and unified.this != first.this:
        # Such a method remembers the type that it was looked up on. Stock's unification
        # keeps that one, and would run code for one space on an array in another.
        return context.resolve_getattr(unified.this, unified.typing_key[1])
    return unified


@_numba.nditer_views
def _nditer_views(stock: Callable[..., Any], iterator: types.NumpyNdIterType) -> list[types.Array]:
    pairs = zip(stock(iterator), iterator.arrays, strict=True)
    return [place(view, space_of(array)) for view, array in pairs]


@_numba.resolve_function
def _ravel(stock: Callable[..., Any], context: Any, function: Any, args: Any, kws: Any) -> Any:
    """Stock types this view with `readonly=False`, as if it were an allocation."""
    signature = stock(context, function, args, kws)
    if getattr(function, "typing_key", None) == "array.ravel" and function.this.layout == "C":
        return signature.replace(return_type=place(signature.return_type, space_of(function.this)))
    return signature


@_numba.resolve_function
def _views(stock: Callable[..., Any], context: Any, function: Any, args: Any, kws: Any) -> Any:
    """Let `a[i]`, `a[:]` and `a[...]` keep what they can of a static shape and an alignment."""
    signature, key = stock(context, function, args, kws), getattr(function, "typing_key", function)
    if signature is None:
        return None
    if key is slice and unit.current().typed and all(t == types.none for t in args):
        return signature.replace(return_type=WHOLE_AXIS)
    is_view = key is operator.getitem and isinstance(signature.return_type, types.Array)
    if is_view and isinstance(args[0], CUDAArray):
        return signature.replace(return_type=view_type(args[0], args[1], signature.return_type))
    return signature


@_numba.infer_call
def _infer_call(
    stock: Callable[..., Any], inferer: Any, function: Any, args: Sequence[types.Type], kws: Any
) -> Any:
    if isinstance(function, types.RecursiveCall):
        return recursion.resolve(stock, inferer, function, args, kws)

    calls = _widenings(inferer, function, tuple(args), kws)
    return first_answer(functools.partial(stock, inferer, function, *call) for call in calls)


def _widenings(
    inferer: Any, function: Any, args: tuple[types.Type, ...], kws: dict[str, types.Type]
) -> Iterator[tuple[tuple[types.Type, ...], dict[str, types.Type]]]:
    """Yield arguments as written, then with each tuple of one type, then as stock sees them.

    Under `int32=True` all three follow again with 64-bit integers. Some calls take one width
    alone, as does a loop over the tuple `(0, len(a))`.
    """
    tried = [(args, kws)]
    yield args, kws
    if isinstance(function, types.Dispatcher):
        return  # the calls inside it are widened one by one
    uniform = functools.partial(homogenize, inferer.context)
    widenings: list[Callable[[types.Type], types.Type]] = [uniform, erase]
    widenings.append(functools.partial(of_one_type, inferer.context))
    if integers.applies_to(inferer):
        widenings += [widened, lambda t: uniform(widened(t)), lambda t: erase(widened(t))]
    for widen in widenings:
        call = (tuple(map(widen, args)), {name: widen(t) for name, t in kws.items()})
        if call not in tried:
            tried.append(call)
            yield call


def _is_overloaded_method(function: types.Type | None) -> bool:
    """Tell whether `function` is an `@overload_method`, bound to one of our types."""
    return (
        isinstance(function, types.BoundFunction)
        and isinstance(function.typing_key, tuple)
        and is_typed(function.this)
    )
