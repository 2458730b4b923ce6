"""Calls from a lowering to any function that a kernel could call."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import cuda, types

from numba_addrspace._numba import cuda_target

# Takes the context, the builder and a value for each parameter that is not a constant.
Emitter = Callable[..., ir.Value | None]


def inlined(function: Callable[..., Any]) -> Any:
    """Make a device function that takes its caller's options, and leaves arrays in registers."""
    return cuda.jit(function, device=True, forceinline=True)


def argument_type(given: types.Type) -> types.Type:
    """Return the type of an argument, or of its default if it was left out."""
    is_omitted = isinstance(given, types.Omitted)
    return cuda_target.typing_context.resolve_value_type(given.value) if is_omitted else given


def calling(function: Any, *argument_types: types.Type) -> tuple[types.Type, Emitter]:
    """Return the result's type for a call of `function`, and an emitter of that call."""
    typing = cuda_target.typing_context
    callee = function if isinstance(function, types.Type) else typing.resolve_value_type(function)
    plain = tuple(map(types.unliteral, argument_types))
    signature = typing.resolve_function_type(callee, plain, {})

    def emit(context: Any, builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        triples = zip(values, argument_types, signature.args, strict=True)
        operands: Sequence[ir.Value] = [context.cast(builder, *triple) for triple in triples]
        return context.get_function(callee, signature)(builder, operands)

    return signature.return_type, emit
