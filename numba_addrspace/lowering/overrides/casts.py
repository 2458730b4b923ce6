"""Implicit conversions. They forget facts and leave the bits alone."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import NoLoweringError, cgutils, float16, lowering_registry, seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.specialisations import refuse_at, statement_being_lowered
from numba_addrspace.types import CUDAArray, CUDARecord, Misuse, erase, is_typed
from numba_addrspace.types.array import Facts
from numba_addrspace.types.half_types import NUMBERS
from numba_addrspace.types.structure import VIEWERS


@lowering_registry.lower_cast(CUDAArray, CUDAArray)
@lowering_registry.lower_cast(CUDAArray, types.Array)
@lowering_registry.lower_cast(types.Array, CUDAArray)
def _cast_array(
    context: Any, builder: ir.IRBuilder, source: types.Array, target: types.Array, value: ir.Value
) -> ir.Value:
    # Extensions call this without asking typing, and libNVVM drops a store to the wrong space.
    if not Facts.of(source).imply(Facts.of(target)):
        raise NoLoweringError(f"{source} does not convert to {target}")
    return value


@lowering_registry.lower_cast(CUDARecord, types.Record)
def _cast_record(
    context: Any, builder: ir.IRBuilder, source: CUDARecord, target: types.Record, value: ir.Value
) -> ir.Value:
    return context.cast(builder, value, source.plain, erase(target))


@lowering_registry.lower_cast(types.BaseNamedTuple, types.BaseNamedTuple)
def _cast_named_tuple(
    context: Any, builder: ir.IRBuilder, source: types.Type, target: types.Type, value: ir.Value
) -> ir.Value:
    items = zip(cgutils.unpack_tuple(builder, value, len(source)), source, target, strict=True)
    return context.make_tuple(builder, target, [context.cast(builder, *item) for item in items])


@lowering_registry.lower_cast(types.BoundFunction, types.BoundFunction)
def _cast_method(
    context: Any, builder: ir.IRBuilder, source: types.Type, target: types.Type, value: ir.Value
) -> ir.Value:
    return context.cast(builder, value, source.this, target.this)


def _cast_viewer(
    context: Any, builder: ir.IRBuilder, source: types.Type, target: types.Type, value: ir.Value
) -> ir.Value:
    if context.typing_context.can_convert(source, target) is None:
        raise NoLoweringError(f"{source} does not convert to {target}")
    return value


for viewer in VIEWERS:
    lowering_registry.lower_cast(viewer, viewer)(_cast_viewer)


@seams.cast_value
def _refuse_arrays_as_numbers(
    stock: Callable[..., ir.Value],
    context: Any,
    builder: ir.IRBuilder,
    value: ir.Value,
    *both: types.Type,
) -> ir.Value:
    """Stock types any value for an atomic or a field, and takes an array's first element."""
    source, target = both
    is_array = isinstance(source, types.Array) and source.ndim > 0
    if is_array and isinstance(target, NUMBERS) and unit.current().typed:
        fix = "index it to get one element, reduce it as with .sum(), or loop over the elements"
        found = Misuse(f"this takes one {target}, and is given a {source.ndim}-d array", fix)
        refuse_at(statement_being_lowered(builder), found)
    return stock(context, builder, value, source, target)


@lowering_registry.lower(bool, float16)
def _half_as_bool(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
    """Stock compares the integer that holds a `float16` as a float, which libNVVM rejects."""
    (bits,) = args
    return cgutils.is_not_null(builder, builder.and_(bits, bits.type(0x7FFF)))


@seams.find_lowering
def _find_lowering(stock: Callable[..., Any], selector: Any, argument_types: Any) -> Any:
    """Let a lowering that an extension registered for exactly `float32[::1]` take ours."""
    try:
        return stock(selector, argument_types)
    except NoLoweringError:
        if not is_typed(*argument_types):
            raise
    return stock(selector, tuple(map(erase, argument_types)))
