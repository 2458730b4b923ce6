"""`float16` and `bfloat16` in typed functions: casts, operators and maths, with nothing to link."""

import functools
import math
import operator
from collections.abc import Callable, Hashable
from typing import Any

import ml_dtypes
import numpy as np
from llvmlite import ir
from numba import types

from numba_addrspace._numba import bfloat16, cgutils, float16, lowering_registry, seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.ptx import half_precision
from numba_addrspace.lowering.ptx.half_precision import BITS, MAGNITUDE
from numba_addrspace.types.half_types import HALVES, MOVES, NUMBERS, widened

_ARITHMETIC = {
    getattr(operator, prefix + name): name.removeprefix("true")
    for name in ("add", "sub", "mul", "truediv")
    for prefix in ("", "i")
}
_ON_BITS: dict[Any, Callable[[ir.IRBuilder, ir.Value], ir.Value]] = {
    operator.pos: lambda builder, x: x,
    bool: lambda builder, x: cgutils.is_not_null(builder, builder.and_(x, MAGNITUDE)),
}
_ON_SIGNS = {operator.neg: "neg", abs: "abs", operator.abs: "abs"}
_TESTS = {getattr(operator, name.removesuffix("u")): name for name in half_precision.TESTS}
_IN_FLOAT32 = {*_TESTS, *filter(callable, vars(math).values())}


@seams.get_lowering
def _lower_halves(
    stock: Callable[..., Any], context: Any, function: Any, sig: Any, **options: Any
) -> Any:
    if unit.current().typed and (emit := _emitter(context, function, sig.as_function())):
        return lambda builder, args, loc=None: emit(builder, *args)
    return stock(context, function, sig, **options)


def _emitter(context: Any, function: Any, sig: Any) -> Callable[..., ir.Value] | None:
    key = getattr(function, "typing_key", function)
    if not any(given in HALVES for given in sig.args):
        return None
    half, *others = sig.args
    is_uniform = isinstance(key, Hashable) and all(given == half for given in others)
    if is_uniform and half == float16 and key in _TESTS:
        return lambda builder, x, y: half_precision.compare_float16(builder, _TESTS[key], x, y)
    if is_uniform and key in _ON_SIGNS:
        return lambda builder, x: half_precision.with_sign(builder, half, _ON_SIGNS[key], x)
    if key in MOVES or (is_uniform and key in _IN_FLOAT32):
        return functools.partial(_in_float32, context, function, sig)
    if is_uniform and (name := _ARITHMETIC.get(key)):
        return lambda builder, x, y: half_precision.arithmetic(builder, half, name, x, y)
    return _ON_BITS.get(key) if is_uniform else None


def _in_float32(
    context: Any, function: Any, sig: Any, builder: ir.IRBuilder, *args: ir.Value
) -> ir.Value:
    wide = context.typing_context.resolve_function_type(function, tuple(map(widened, sig.args)), {})
    values = [context.cast(builder, *each) for each in zip(args, sig.args, wide.args, strict=True)]
    result = context.get_function(function, wide)(builder, values)
    return context.cast(builder, result, wide.return_type, sig.return_type)


@seams.cast_value
def _cast_halves(
    stock: Callable[..., ir.Value],
    context: Any,
    builder: ir.IRBuilder,
    value: ir.Value,
    source: types.Type,
    target: types.Type,
) -> ir.Value:
    both = source, target
    is_ours = (source in HALVES or target in HALVES) and all(isinstance(t, NUMBERS) for t in both)
    if not is_ours or source == target or not unit.current().typed:
        return stock(context, builder, value, source, target)
    if isinstance(source, types.Literal):
        plain = source.literal_type
        return context.cast(builder, context.cast(builder, value, source, plain), plain, target)
    if isinstance(target, types.Integer):
        return _to_integer(stock, context, builder, value, source, target)
    if source in HALVES:
        wide = half_precision.widen(builder, source, value)
        return context.cast(builder, wide, types.float32, target)
    if isinstance(source, types.Integer | types.Boolean):
        return half_precision.from_integer(builder, target, value, getattr(source, "signed", False))
    if isinstance(source, types.Float):
        return half_precision.narrow(builder, target, value)
    return stock(context, builder, value, source, target)


def _to_integer(
    stock: Callable[..., ir.Value],
    context: Any,
    builder: ir.IRBuilder,
    value: ir.Value,
    half: types.Type,
    target: types.Integer,
) -> ir.Value:
    """As in stock, both saturate, `bfloat16` is truncated and `float16` goes to the nearest."""
    if target.bitwidth == 8:
        wider = types.int16 if target.signed else types.uint16
        n = context.cast(builder, value, half, wider)
        compare = builder.icmp_signed if target.signed else builder.icmp_unsigned
        for beyond, limit in ("<", n.type(target.minval)), (">", n.type(target.maxval)):
            n = builder.select(compare(beyond, n, limit), limit, n)
        return context.cast(builder, n, wider, target)
    if half == float16:
        return stock(context, builder, value, half, target)
    return context.cast(builder, half_precision.widen(builder, half, value), types.float32, target)


@lowering_registry.lower_constant(bfloat16)
@lowering_registry.lower_constant(float16)
def _constant(context: Any, builder: ir.IRBuilder, half: types.Type, value: Any) -> ir.Value:
    """Stock takes a `float16`'s value for its bits, and has no constants of `bfloat16`."""
    if unit.current().typed:
        dtype = np.float16 if half == float16 else ml_dtypes.bfloat16
        return BITS(int(np.array(value, dtype).view(np.int16)))
    if half == bfloat16:
        raise NotImplementedError  # as stock does, so that a plain kernel's error stays
    return BITS(value)


lowering_registry.lower_getattr(bfloat16, "real")(lambda context, builder, half, bits: bits)
lowering_registry.lower_getattr(bfloat16, "imag")(lambda context, builder, half, bits: BITS(0))
lowering_registry.lower("complex.conjugate", bfloat16)(lambda context, builder, sig, args: args[0])
