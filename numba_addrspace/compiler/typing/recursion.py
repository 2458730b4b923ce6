"""Recursion whose arguments change space or static shape on the way down.

numba-cuda can link a function that calls itself, but not two specialisations that call each other.
So a recursive call is widened to what it has in common with the call in progress. That is either
the same specialisation again or a strictly wider one, which can never call back.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import seams
from numba_addrspace._numba.pipeline import lower_plain_call, skips_recursion
from numba_addrspace.compiler.callees import callee
from numba_addrspace.lowering.core import unit
from numba_addrspace.types import erase, is_typed
from numba_addrspace.types.structure import parts

# Types that double with each call would fill the memory long before they filled Python's stack.
_SURE_DEPTH, _LARGEST_TYPES = 4, 1024  # calls, and items of tuples at any depth


def resolve(
    stock: Callable[..., Any], inferer: Any, function: types.RecursiveCall, args: Any, kws: Any
) -> Any:
    """Return the signature of a recursive call."""
    context, dispatcher = inferer.context, function.dispatcher_type.dispatcher
    _, folded = dispatcher.fold_argument_types(args, kws)
    frames = list(context.callstack.finditer(dispatcher.py_func))
    if skips_recursion(inferer) or not _is_ours(*folded, *(t for f in frames for t in f.args)):
        return stock(inferer, function, args, kws)

    if len(frames) > _SURE_DEPTH and _size(folded) > max(_LARGEST_TYPES, _size(frames[0].args)):
        raise RecursionError(f"the types of {dispatcher.py_func.__name__} grow with each call")
    for frame in frames:
        if list(map(erase, frame.args)) == list(map(erase, folded)):
            folded = tuple(map(context.unify_pairs, frame.args, folded))
            break
    args = _spread(folded)
    if context.callstack.match(dispatcher.py_func, folded):
        return stock(inferer, function, args, {})
    return context.resolve_function_type(function.dispatcher_type, args, {})


@seams.lower_recursive_call
def _lower(
    stock: Callable[..., ir.Value], lower: Any, function: types.RecursiveCall, call: Any, sig: Any
) -> ir.Value:
    finished = sig.args in callee(function.dispatcher_type.dispatcher).overloads
    if finished and _is_ours(*sig.args, *lower.fndesc.argtypes):
        return lower_plain_call(lower, function.dispatcher_type, call, sig)
    return stock(lower, function, call, sig)


def _is_ours(*argument_types: types.Type) -> bool:
    return unit.current().typed or is_typed(*argument_types)


def _size(argument_types: tuple[types.Type, ...]) -> int:
    return sum(_size(tuple(parts(each))) or 1 for each in argument_types)


def _spread(folded: tuple[types.Type, ...]) -> tuple[types.Type, ...]:
    """Return the arguments that fold to `folded`, with any `*args` spread out again."""
    if folded and isinstance(folded[-1], types.StarArgTuple | types.StarArgUniTuple):
        return (*folded[:-1], *folded[-1])
    return folded
