"""32-bit arithmetic. Stock's lowerings work at any width; only its typing insists on 64 bits."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import IntegerModel, cgutils, register_model, seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.assumptions import assume
from numba_addrspace.types.int32 import Int32Literal, operand_type

register_model(Int32Literal)(IntegerModel)

# Unsigned arithmetic wraps around, as in C. A shift by 32 or more is undefined for either sign.
_MAY_OVERFLOW = {
    types.int32: {"add", "sub", "mul", "neg", "floordiv", "divmod", "pow", "lshift", "rshift"},
    types.uint32: {"lshift", "rshift"},
}


@seams.lower_expression
def _lower_in_32_bits(
    stock: Callable[..., ir.Value], lower: Any, result_type: types.Type, expression: Any
) -> ir.Value:
    signature: Any = signature_of(lower, expression) if unit.current().int32 else None
    if signature is None:
        return stock(lower, result_type, expression)
    function, context, builder = function_of(lower, expression), lower.context, lower.builder
    if function is range and signature.args[:2] == (types.int32,) * 2:
        start, stop = operands_of(lower, expression, signature.args)[:2]
        assume(builder, "fits.int32.sub", stop, start)  # from which its length is worked out
    if function is abs and signature.args == (types.int32,):
        assume(builder, "fits.int32.abs", *operands_of(lower, expression, signature.args))
    narrow = operand_type(function, signature.args)
    if narrow is None or narrow != getattr(signature.return_type, "dtype", signature.return_type):
        return stock(lower, result_type, expression)

    values = operands_of(lower, expression, signature.args)
    name = function.__name__
    if name in _MAY_OVERFLOW[narrow]:
        assume(builder, f"fits.{narrow}.{name}", *values)
    if function is operator.neg:  # stock's lacks the flag that says that it cannot overflow
        function, signature = operator.sub, narrow(narrow, narrow)
        values = [values[0].type(0), *values]
    result = context.get_function(function, signature)(builder, values)
    return context.cast(builder, result, signature.return_type, result_type)


def signature_of(lower: Any, expression: Any) -> Any:
    """Return the signature of an operator or a call, and None for any other expression."""
    is_operation = expression.op in ("unary", "binop", "inplace_binop", "call")
    return lower.fndesc.calltypes.get(expression) if is_operation else None


def function_of(lower: Any, expression: Any) -> Any:
    """Return the function that an operator or a call applies."""
    if expression.op == "call":
        return getattr(lower.typeof(expression.func.name), "typing_key", None)
    return expression.immutable_fn if expression.op == "inplace_binop" else expression.fn


def operands_of(lower: Any, expression: Any, wanted: Iterable[types.Type]) -> list[ir.Value]:
    """Return what an operator or a call passes by position, as the `wanted` types."""
    is_call = expression.op == "call"
    if is_call:
        variables = expression.args
    else:
        variables = (
            [expression.value] if expression.op == "unary" else [expression.lhs, expression.rhs]
        )
    given = [(lower.loadvar(v.name), lower.typeof(v.name)) for v in variables]
    if is_call and (rest := expression.vararg):
        items = cgutils.unpack_tuple(lower.builder, lower.loadvar(rest.name))
        given += zip(items, lower.typeof(rest.name), strict=True)
    pairs = zip(given, wanted, strict=True)
    return [lower.context.cast(lower.builder, *each, kind) for each, kind in pairs]
