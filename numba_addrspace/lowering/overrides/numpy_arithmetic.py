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
from numba_addrspace.lowering.overrides.int32_arithmetic import function_of, operands_of
from numba_addrspace.types.promotion import (
    EXACT,
    LONG,
    ON_INTEGERS,
    ROUNDINGS,
    MarkedFloat,
    MarkedInteger,
    plain,
)

register_model(MarkedInteger)(IntegerModel)
register_model(MarkedFloat)(lambda models, marked: models[marked.plain])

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
    is_operation = expression.op in ("unary", "binop", "inplace_binop", "call")
    signature = lower.fndesc.calltypes.get(expression) if is_operation else None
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
        returned, results = types.UniTuple(working, 2), _divmod(builder, working.signed, *values)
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
            return _power(builder, is_signed, *values)
        case "lshift" | "rshift":
            return _shift(builder, name == "lshift", is_signed, *values)
        case "floordiv" | "mod":
            return _divmod(builder, is_signed, *values)[name == "mod"]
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


def _divmod(
    builder: ir.IRBuilder, is_signed: bool, x: ir.Value, y: ir.Value
) -> tuple[ir.Value, ir.Value]:
    """Round down. As in NumPy, both results are 0 for a divisor of 0."""
    zero, one = x.type(0), x.type(1)
    if not is_signed:
        divisor = builder.select(is_zero := cgutils.is_null(builder, y), one, y)
        return builder.select(is_zero, zero, builder.udiv(x, divisor)), builder.urem(x, divisor)
    would_trap = builder.icmp_unsigned("<=", builder.add(y, one), one)  # 0 and -1
    divisor = builder.select(would_trap, one, y)
    quotient = builder.sdiv(x, divisor)
    rest = builder.sub(x, builder.mul(quotient, divisor))
    has_other_sign = builder.icmp_signed("<", builder.xor(rest, y), zero)
    is_over = builder.and_(cgutils.is_not_null(builder, rest), has_other_sign)
    floor = builder.sub(quotient, builder.zext(is_over, x.type))
    return (
        builder.select(would_trap, builder.mul(x, y), floor),
        builder.select(is_over, builder.add(rest, y), rest),
    )


def _shift(
    builder: ir.IRBuilder, is_left: bool, is_signed: bool, x: ir.Value, count: ir.Value
) -> ir.Value:
    """A count past the width, or a negative one, shifts every bit out."""
    last = x.type.width - 1
    is_within = builder.icmp_unsigned("<=", count, count.type(last))
    bits = builder.select(is_within, builder.trunc(count, x.type), x.type(last))
    if is_signed and not is_left:
        return builder.ashr(x, bits)
    return builder.select(is_within, (builder.shl if is_left else builder.lshr)(x, bits), x.type(0))


def _power(builder: ir.IRBuilder, is_signed: bool, base: ir.Value, exponent: ir.Value) -> ir.Value:
    """Square and multiply. A negative power, which NumPy refuses, is truncated."""
    one, word = base.type(1), cgutils.intp_t
    is_whole = builder.icmp_signed(">=", exponent, exponent.type(0))
    for unit_base in (1, -1)[: 1 + is_signed]:
        is_whole = builder.or_(is_whole, builder.icmp_signed("==", base, base.type(unit_base)))
    starts = builder.select(is_whole, one, base.type(0)), base, builder.trunc(exponent, word)

    entry, loop, done = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(loop)
    builder.position_at_end(loop)
    power, square, bits = phis = [builder.phi(start.type) for start in starts]
    factor = builder.select(builder.trunc(bits, cgutils.bool_t), square, one)
    steps = builder.mul(power, factor), builder.mul(square, square), builder.lshr(bits, word(1))
    for phi, start, step in zip(phis, starts, steps, strict=True):
        phi.add_incoming(start, entry)
        phi.add_incoming(step, loop)
    builder.cbranch(cgutils.is_null(builder, steps[2]), done, loop)
    builder.position_at_end(done)
    return steps[0]
