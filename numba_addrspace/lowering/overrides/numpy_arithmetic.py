"""Integer arithmetic in an algorithm's operator, which has NumPy's value for all operands.

Stock's power goes through `float64`, its shifts are undefined past the width, and it makes 0 of the
one quotient that overflows. It has nothing for 128 bits.
"""

import functools
import operator
from collections.abc import Callable, Hashable
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import IntegerModel, cgutils, register_model, seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.exact_integers import floor_divmod, integer_power, shift
from numba_addrspace.lowering.overrides.int32_arithmetic import (
    function_of,
    operands_of,
    signature_of,
)
from numba_addrspace.types.promotion import (
    EXACT,
    LONG,
    ON_INTEGERS,
    ROUNDINGS,
    BoundedInteger,
    MarkedComplex,
    MarkedFloat,
    MarkedInteger,
    plain,
)

register_model(MarkedInteger)(IntegerModel)
for _kind in BoundedInteger, MarkedFloat, MarkedComplex:
    register_model(_kind)(lambda models, marked: models[marked.plain])

_SYMBOLS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}
_COUNTED = operator.pow, pow, operator.lshift, operator.rshift
_NOT_IN_PLACE = {
    function: getattr(operator, f"__{name[3:]}")
    for name, function in vars(operator).items()
    if name.startswith("__i") and hasattr(operator, f"__{name[3:]}")
}


@seams.lower_expression
def _lower_as_numpy(
    stock: Callable[..., ir.Value], lower: Any, result_type: types.Type, expression: Any
) -> ir.Value:
    signature = signature_of(lower, expression)
    if signature is None or not (unit.current().as_numpy or _long_among(signature.args)):
        return stock(lower, result_type, expression)
    function = function_of(lower, expression)
    if not isinstance(function, Hashable):
        return stock(lower, result_type, expression)
    function, returned = _NOT_IN_PLACE.get(function, function), signature.return_type
    if not (working := _working_type(function, signature.args, returned)):
        return stock(lower, result_type, expression)

    context, builder = lower.context, lower.builder
    # A count keeps its own sign and size.
    kinds = [working, EXACT] if function in _COUNTED else [working] * len(signature.args)
    values = operands_of(lower, expression, kinds)
    if function is divmod:
        returned, results = (
            types.UniTuple(working, 2),
            floor_divmod(builder, working.signed, *values),
        )
        return context.cast(
            builder, context.make_tuple(builder, returned, results), returned, result_type
        )
    value = _compute(builder, function, working.signed, *values)
    if returned != types.boolean:
        value = context.cast(builder, value, working, returned)
    return context.cast(builder, value, returned, result_type)


def _working_type(function: Any, args: tuple[types.Type, ...], returned: types.Type) -> Any:
    """Return the type in which we compute the operation, or None if stock does."""
    if function in _COUNTED:
        is_wide = isinstance(returned, types.Integer) and returned.bitwidth >= 64
        return returned if is_wide else None
    if function in ROUNDINGS:
        return returned if isinstance(args[0], MarkedInteger) else None
    if working := _long_among(args):
        return working if function in ON_INTEGERS else None
    return returned if function is operator.floordiv and plain(returned) == types.int64 else None


def _long_among(args: tuple[types.Type, ...]) -> types.Type | None:
    return next((given for given in args if given in LONG), None)


def _compute(builder: ir.IRBuilder, function: Any, is_signed: bool, *values: ir.Value) -> ir.Value:
    name, first = "pos" if function in ROUNDINGS else function.__name__, values[0]
    compare = builder.icmp_signed if is_signed else builder.icmp_unsigned

    def better(symbol: str, best: ir.Value, other: ir.Value) -> ir.Value:
        return builder.select(compare(symbol, other, best), other, best)

    match name:
        case "pow":
            return integer_power(builder, is_signed, *values)
        case "lshift" | "rshift":
            return shift(builder, name == "lshift", is_signed, *values)
        case "floordiv" | "mod":
            return floor_divmod(builder, is_signed, *values)[name == "mod"]
        case "min" | "max":
            return functools.reduce(functools.partial(better, "<>"[name == "max"]), values)
        case "abs":
            return better(">", first, builder.neg(first)) if is_signed else first
        case "invert":
            return builder.not_(first)
        case "not_":
            return cgutils.is_null(builder, first)
        case "pos":
            return first
    if name in _SYMBOLS:
        return compare(_SYMBOLS[name], *values)
    return getattr(builder, name)(*values)
