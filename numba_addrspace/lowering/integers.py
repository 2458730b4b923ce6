"""32-bit arithmetic. Stock's lowerings work at any width; only its typing insists on 64 bits."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace import _numba
from numba_addrspace._numba import IntegerModel, register_model
from numba_addrspace.lowering import unit
from numba_addrspace.lowering.assumptions import assume
from numba_addrspace.types.integers import Int32Literal, operand_type

register_model(Int32Literal)(IntegerModel)

# Unsigned arithmetic wraps around, as in C. A shift by 32 or more is undefined for either sign.
_MAY_OVERFLOW = {
    types.int32: {"add", "sub", "mul", "neg", "floordiv", "divmod", "pow", "lshift", "rshift"},
    types.uint32: {"lshift", "rshift"},
}


@_numba.lower_expression
def _lower_expression(
    stock: Callable[..., ir.Value], lower: Any, result_type: types.Type, expression: Any
) -> ir.Value:
    signature: Any = lower.fndesc.calltypes.get(expression) if unit.current().int32 else None
    if signature is None or expression.op not in ("unary", "binop", "inplace_binop", "call"):
        return stock(lower, result_type, expression)
    function, variables = operation_of(lower, expression)
    context, builder = lower.context, lower.builder

    def operands() -> list[ir.Value]:
        pairs = zip(variables, signature.args, strict=True)
        return [
            context.cast(builder, lower.loadvar(v.name), lower.typeof(v.name), t) for v, t in pairs
        ]

    if function is range and signature.args[:2] == (types.int32,) * 2 and variables:
        start, stop = operands()[:2]
        assume(builder, "fits.int32.sub", stop, start)  # from which its length is worked out
    if function is abs and signature.args == (types.int32,) and variables:
        assume(builder, "fits.int32.abs", *operands())
    narrow = operand_type(function, signature.args)
    if (
        not variables
        or narrow is None
        or narrow != getattr(signature.return_type, "dtype", signature.return_type)
    ):
        return stock(lower, result_type, expression)

    values = operands()
    name = function.__name__
    if name in _MAY_OVERFLOW[narrow]:
        assume(builder, f"fits.{narrow}.{name}", *values)
    if function is operator.neg:  # stock's lacks the flag that says that it cannot overflow
        function, signature = operator.sub, narrow(narrow, narrow)
        values = [values[0].type(0), *values]
    result = context.get_function(function, signature)(builder, values)
    return context.cast(builder, result, signature.return_type, result_type)


def operation_of(lower: Any, expression: Any) -> tuple[Any, list[Any]]:
    """Return the function that an expression applies, and the variables that it passes in order."""
    if expression.op == "call":
        function = getattr(lower.typeof(expression.func.name), "typing_key", None)
        return function, [] if expression.vararg or expression.kws else expression.args
    if expression.op == "unary":
        return expression.fn, [expression.value]
    function = expression.fn if expression.op == "binop" else expression.immutable_fn
    return function, [expression.lhs, expression.rhs]
