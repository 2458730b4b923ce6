"""Calls from a lowering to any function that a kernel could call."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import cuda, types

from numba_addrspace._numba import TypingError, cgutils, cuda_target
from numba_addrspace.types.partial import Partial

# Takes the context, the builder and a value for each parameter that is not a constant.
Emitter = Callable[..., ir.Value | None]


def inlined(function: Callable[..., Any]) -> Any:
    """Make a device function that takes its caller's options, and leaves arrays in registers."""
    return cuda.jit(function, device=True, forceinline=True)


def argument_type(given: types.Type) -> types.Type:
    """Return the type of an argument, or of its default if it was left out."""
    is_omitted = isinstance(given, types.Omitted)
    return cuda_target.typing_context.resolve_value_type(given.value) if is_omitted else given


def function_value(context: Any, function: types.Type, held: ir.Value) -> ir.Value:
    """Return a function to pass on. Only a partial one has more to it than its type."""
    return held if isinstance(function, Partial) else context.get_constant_null(function)


def calling(function: Any, *argument_types: types.Type) -> tuple[types.Type, Emitter]:
    """Return the result's type for a call of `function`, and an emitter of that call.

    If the function may be a partial one, the emitter needs its value, as `callee`.
    """
    typing = cuda_target.typing_context
    kind = function if isinstance(function, types.Type) else typing.resolve_value_type(function)
    plain = tuple(map(types.unliteral, argument_types))
    signature = typing.resolve_function_type(kind, plain, {})
    if signature is None:
        raise TypingError(f"cannot call {kind} with ({', '.join(map(str, plain))})")

    def emit(context: Any, builder: ir.IRBuilder, *values: ir.Value, callee: Any = None) -> Any:
        triples = zip(values, argument_types, signature.args, strict=True)
        operands = [context.cast(builder, *triple) for triple in triples]
        receiver = [callee] if signature.recvr else []
        return context.get_function(kind, signature)(builder, receiver + operands)

    return signature.return_type, emit


def item_of(array: types.Type) -> Emitter:
    """Return an emitter that reads a 1-D array at a constant index."""
    _, load = calling(operator.getitem, array, types.intp)
    return lambda context, builder, held, n: load(context, builder, held, cgutils.intp_t(n))
