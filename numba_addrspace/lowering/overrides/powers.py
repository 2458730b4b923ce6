"""Powers by an integer.

Stock makes a loop of `x ** 2`, which hides it from a sum that it could fuse with. And it passes the
power of an integer through a `float64`, which costs FP64 instructions and the digits past 2⁵³.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cgutils, seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.exact_integers import integer_power
from numba_addrspace.lowering.core.small_powers import EXPONENTS, multiplied_out
from numba_addrspace.lowering.overrides.int32_arithmetic import function_of, operands_of
from numba_addrspace.types.promotion import EXACT
from numba_addrspace.types.weak import POWERS

_OF_ZERO = "0 cannot be raised to a negative power"


@seams.lower_expression
def _multiply_out(
    stock: Callable[..., ir.Value], lower: Any, result_type: types.Type, expression: Any
) -> ir.Value:
    is_binary = expression.op in ("binop", "inplace_binop") and unit.current().typed
    if not is_binary or function_of(lower, expression) is not operator.pow:
        return stock(lower, result_type, expression)
    signature, exponent = lower.fndesc.calltypes[expression], lower.typeof(expression.rhs.name)
    real = signature.return_type
    is_small = isinstance(exponent, types.IntegerLiteral) and exponent.literal_value in EXPONENTS
    is_by_integer = isinstance(signature.args[1], types.Integer)
    if not (is_small and is_by_integer and real in (types.float32, types.float64)):
        return stock(lower, result_type, expression)

    base = operands_of(lower, expression, (real, signature.args[1]))[0]
    product = multiplied_out(lower.builder.fmul, base, exponent.literal_value)
    return lower.context.cast(lower.builder, product, real, result_type)


@seams.get_lowering
def _lower_integer_power(
    stock: Callable[..., Any], context: Any, function: Any, sig: Any, **options: Any
) -> Any:
    key, result = getattr(function, "typing_key", function), sig.return_type
    is_power = any(key is each for each in POWERS) and len(sig.args) == 2 and unit.current().typed
    if not (is_power and all(isinstance(t, types.Integer) for t in (result, *sig.args))):
        return stock(context, function, sig, **options)

    def lower(builder: ir.IRBuilder, args: Any, loc: Any = None) -> ir.Value:
        base, exponent = (
            context.cast(builder, *each)
            for each in zip(args, sig.args, (result, EXACT), strict=True)
        )
        is_negative = cgutils.is_neg_int(builder, exponent)
        is_infinite = builder.and_(is_negative, cgutils.is_null(builder, base))
        with cgutils.if_unlikely(builder, is_infinite):
            context.error_model.fp_zero_division(builder, (_OF_ZERO,), loc)
        power = integer_power(builder, result.signed, base, exponent)
        return builder.select(is_infinite, power.type(result.minval), power)  # as in stock

    return lower
