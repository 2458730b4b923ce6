"""`x ** 2` as a product. Stock makes a loop, which hides it from a sum that it could fuse with."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.small_powers import EXPONENTS, multiplied_out
from numba_addrspace.lowering.overrides.int32_arithmetic import function_of, operands_of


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
