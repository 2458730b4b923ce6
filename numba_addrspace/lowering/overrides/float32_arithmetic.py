"""Weak numbers, which are a pair of values: see `types/weak.py`."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from numba_addrspace._numba import StructModel, cgutils, lowering_registry, register_model, seams
from numba_addrspace._numba.pipeline import folded_arguments
from numba_addrspace.lowering.core.small_powers import EXPONENTS, multiplied_out
from numba_addrspace.lowering.overrides.int32_arithmetic import (
    function_of,
    operands_of,
    signature_of,
)
from numba_addrspace.lowering.ufuncs import Traced, apply
from numba_addrspace.types import weak
from numba_addrspace.types.half_types import NUMBERS
from numba_addrspace.types.weak import Weak, has_double, has_weak

CONJUGATE = "weak.conjugate"


@register_model(Weak)
class _WeakModel(StructModel):
    def __init__(self, models: Any, held: Weak) -> None:
        super().__init__(models, held, [("double", held.double), ("single", held.single)])


@lowering_registry.lower_constant(Weak)
def _constant(context: Any, builder: ir.IRBuilder, held: Weak, value: complex) -> ir.Value:
    with np.errstate(over="ignore"):
        rounded = np.array(value).astype(held.single.name).item()
    pair = (held.double, value), (held.single, rounded)
    return ir.Constant.literal_struct([context.get_constant_generic(builder, *p) for p in pair])


@seams.cast_value
def _cast_weak(
    stock: Callable[..., ir.Value],
    context: Any,
    builder: ir.IRBuilder,
    value: ir.Value,
    source: types.Type,
    target: types.Type,
) -> ir.Value:
    if isinstance(target, Weak) and source != target and isinstance(source, (*NUMBERS, Weak)):
        pair = (context.cast(builder, value, source, t) for t in (target.double, target.single))
        return cgutils.make_anonymous_struct(builder, list(pair))
    if isinstance(source, Weak) and isinstance(target, NUMBERS):
        is_free = isinstance(value, ir.Constant) and isinstance(target, types.Integer)
        field, held = (0, source.double) if is_free or has_double(target) else (1, source.single)
        return context.cast(builder, builder.extract_value(value, field), held, target)
    return stock(context, builder, value, source, target)


@lowering_registry.lower_getattr_generic(Weak)
def _part(context: Any, builder: ir.IRBuilder, held: Weak, value: ir.Value, name: str) -> ir.Value:
    pairs = zip((held.double, held.single), cgutils.unpack_tuple(builder, value, 2), strict=True)
    parts = [context.get_getattr(t, name)(context, builder, t, each, name) for t, each in pairs]
    return cgutils.make_anonymous_struct(builder, parts)


@lowering_registry.lower(CONJUGATE, Weak)
def _conjugate(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
    held, values = sig.return_type, cgutils.unpack_tuple(builder, args[0], 2)
    pair = [
        Traced(context, builder, *each)
        for each in zip(values, (held.double, held.single), strict=True)
    ]
    return cgutils.make_anonymous_struct(builder, [apply(np.conjugate, [x]).value for x in pair])


def is_small_power(function: Any, operands: Sequence[types.Type]) -> bool:
    """Tell whether this is a power that we multiply out. Stock's complex one is in `float64`."""
    return function in weak.POWERS and getattr(operands[-1], "literal_value", 0) in EXPONENTS


@seams.lower_expression
def _lower_in_float32(
    stock: Callable[..., ir.Value], lower: Any, result_type: types.Type, expression: Any
) -> ir.Value:
    signature = signature_of(lower, expression)
    if signature is None or not (
        has_weak(result := signature.return_type) or result == types.complex64
    ):
        return stock(lower, result_type, expression)
    function, given = function_of(lower, expression), signature.args
    if not (
        weak.is_arithmetic(function, given)
        and (has_weak(result) or is_small_power(function, given))
    ):
        return stock(lower, result_type, expression)

    context, builder = lower.context, lower.builder
    if expression.op == "call":
        values, callee = (
            folded_arguments(lower, expression, signature),
            lower.typeof(expression.func.name),
        )
    else:
        values, callee = (
            operands_of(lower, expression, given),
            context.typing_context.resolve_value_type(function),
        )

    def computed(real: types.Float) -> tuple[ir.Value, types.Type]:
        wanted = weak.converted(function, given, real)
        operands = [
            context.cast(builder, *each) for each in zip(values, given, wanted, strict=True)
        ]
        if is_small_power(function, given):
            base = Traced(context, builder, operands[0], wanted[0])
            return multiplied_out(operator.mul, base, given[-1].literal_value).value, base.type
        return _call(context, builder, callee, operands, wanted)

    if not has_weak(result):
        return context.cast(builder, *computed(types.float32), result_type)
    pair = _paired(context, builder, result, computed(types.float64), computed(types.float32))
    return context.cast(builder, pair, result, result_type)


def _call(
    context: Any, builder: ir.IRBuilder, callee: Any, values: Sequence[ir.Value], given: Any
) -> tuple[ir.Value, types.Type]:
    signature = context.typing_context.resolve_function_type(callee, given, {})
    operands = [
        context.cast(builder, *each) for each in zip(values, given, signature.args, strict=True)
    ]
    block, start = builder.block, len(builder.block.instructions)
    result = context.get_function(callee, signature)(builder, operands)
    _let_die(block.instructions[start:])
    return result, signature.return_type


def _let_die(instructions: Sequence[ir.Instruction]) -> None:
    """libNVVM would keep the slow path of an unused `sin`, which writes to its own stack."""
    for call in instructions:
        is_libdevice = isinstance(call, ir.CallInstr) and call.callee.name.startswith("__nv_")
        if is_libdevice and not any(isinstance(x.type, ir.PointerType) for x in call.args):
            call.attributes.add("readnone")
            call.attributes.add("nounwind")


def _paired(
    context: Any, builder: ir.IRBuilder, result: types.Type, *pair: tuple[ir.Value, types.Type]
) -> ir.Value:
    """Return a result, given its value and its type in double and in single precision."""
    if isinstance(result, types.BaseTuple):
        items = [zip(cgutils.unpack_tuple(builder, v), held, strict=True) for v, held in pair]
        paired = [_paired(context, builder, *each) for each in zip(result, *items, strict=True)]
        return context.make_tuple(builder, result, paired)
    if not isinstance(result, Weak):
        return context.cast(builder, *pair[1], result)
    both = zip(pair, (result.double, result.single), strict=True)
    return cgutils.make_anonymous_struct(builder, [context.cast(builder, *p, t) for p, t in both])
