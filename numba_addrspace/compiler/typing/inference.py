"""Conversion, unification and calls, for the types of arrays.

Whatever stock can type must still type. Where a rule has never heard of our types, the arguments
are widened until it applies.
"""

import functools
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from numba import types

from numba_addrspace._numba import Conversion, seams
from numba_addrspace.compiler.typing import integers, recursion
from numba_addrspace.compiler.typing.extensions import first_answer
from numba_addrspace.lowering.core import unit
from numba_addrspace.types import CUDAArray, CUDARecord, erase, is_typed, place, space_of
from numba_addrspace.types.alignment import reshaped, slice_type, view_type
from numba_addrspace.types.array import Facts
from numba_addrspace.types.int32 import widened
from numba_addrspace.types.promotion import of_one_type
from numba_addrspace.types.structure import as_items, convert_parts, homogenize, unify_parts


@seams.array_conversion
def _convert_array(
    stock: Callable[..., Any], source: types.Array, context: Any, target: types.Type
) -> Conversion | None:
    """Stock takes any subclass for one of its own, and would narrow a generic array unasked."""
    return stock(source, context, target) if Facts.of(target) == Facts() else None


@seams.record_conversion
def _convert_record(
    stock: Callable[..., Any], source: types.Record, context: Any, target: types.Type
) -> Conversion | None:
    return None if isinstance(target, CUDARecord) else stock(source, context, target)


@seams.can_convert
def _can_convert(
    stock: Callable[..., Any], context: Any, source: types.Type, target: types.Type
) -> Conversion | None:
    rating = stock(context, source, target)
    return convert_parts(context, source, target) if rating is None else rating


@seams.unify_pairs
def _unify_arrays(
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


@seams.nditer_views
def _nditer_views(stock: Callable[..., Any], iterator: types.NumpyNdIterType) -> list[types.Array]:
    pairs = zip(stock(iterator), iterator.arrays, strict=True)
    return [place(view, space_of(array)) for view, array in pairs]


@seams.resolve_function
def _memoise(stock: Callable[..., Any], context: Any, function: Any, args: Any, kws: Any) -> Any:
    """Stock searches every template for each `+` of a function, in each round of inference."""
    key = getattr(function, "typing_key", function)
    if kws or not inspect.isbuiltin(key) or not (caller := unit.current()).typed:
        return stock(context, function, args, kws)
    if (call := (function, *args)) not in caller.operators:
        caller.operators[call] = stock(context, function, args, kws)
    return caller.operators[call]


@seams.resolve_function
def _type_views(stock: Callable[..., Any], context: Any, function: Any, args: Any, kws: Any) -> Any:
    """Let `a[i]`, `a[:]`, `a[...]` and `a.reshape(2, 3)` keep what they can of an array's facts."""
    signature, key = stock(context, function, args, kws), getattr(function, "typing_key", function)
    if signature is None:
        return None
    if key == "array.ravel" and function.this.layout == "C":  # which stock types as an allocation
        flat = place(signature.return_type, space_of(function.this))
        return signature.replace(return_type=reshaped(function.this, flat, [-1]))
    if key == "array.reshape" and unit.current().typed:
        wanted = [getattr(n, "literal_value", None) for each in args for n in as_items(each)]
        return signature.replace(return_type=reshaped(function.this, signature.return_type, wanted))
    if key is slice and unit.current().typed and (constant := slice_type(args)):
        return signature.replace(return_type=constant)
    is_view = key is operator.getitem and isinstance(signature.return_type, types.Array)
    if is_view and isinstance(args[0], CUDAArray):
        return signature.replace(return_type=view_type(args[0], args[1], signature.return_type))
    return signature


@seams.infer_call
def _widen(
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
