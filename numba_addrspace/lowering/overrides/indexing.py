"""From an index to an address, with or without the test for a negative one."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import array_lowering, cgutils, seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.assumptions import (
    AxisIndex,
    Subscript,
    assume,
    note_subscript,
    subscript_of,
)
from numba_addrspace.lowering.core.specialisations import statement_being_lowered
from numba_addrspace.lowering.link.index_masks import maskable, maskable_offset

_IS_INDEX = "_addrspace_is_index"  # and not the start of a slice, which may be the axis's end


def as_integers(
    context: Any, builder: ir.IRBuilder, held: types.Type, value: ir.Value
) -> list[ir.Value]:
    """Return an integer, or each in a tuple, as 64 bits."""
    if not isinstance(held, types.BaseTuple):
        return [context.cast(builder, value, held, types.intp)]
    items = zip(cgutils.unpack_tuple(builder, value, len(held)), held, strict=True)
    return [context.cast(builder, *item, types.intp) for item in items]


def item_pointer(
    context: Any,
    builder: ir.IRBuilder,
    array_type: types.Array,
    array: ir.Value,
    index_type: types.Type,
    index: ir.Value,
    width: int = 1,
) -> ir.Value:
    """Return the generic address of `width` elements at an integer, or at a tuple of them."""
    indices = as_integers(context, builder, index_type, index)
    struct = context.make_array(array_type)(context, builder, array)
    pointer = cgutils.get_item_pointer(context, builder, array_type, struct, indices, True)
    if subscript := subscript_of(pointer):
        widened, packed = list(subscript.indices), 0 if array_type.layout == "F" else -1
        widened[packed] = widened[packed]._replace(width=width)
        note_subscript(pointer, Subscript(pointer, widened))
    return pointer


@seams.wrap_index
def _wrap_index(
    stock: Callable[..., ir.Value],
    context: Any,
    builder: ir.IRBuilder,
    index_type: types.Integer,
    index: ir.Value,
    size: ir.Value,
) -> ir.Value:
    function, statement = unit.current(), statement_being_lowered(builder)
    if function.wraparound or id(statement) in function.wrapping or not index_type.signed:
        index = stock(context, builder, index_type, index, size)
    else:
        index = context.cast(builder, index, index_type, types.intp)
        assume(builder, "nonnegative", index)
    setattr(index, _IS_INDEX, True)
    return index


@seams.address_item
def _address_item(
    stock: Callable[..., ir.Value],
    context: Any,
    builder: ir.IRBuilder,
    data: ir.Value,
    shape: Sequence[ir.Value],
    strides: Sequence[ir.Value],
    layout: str,
    indices: Sequence[ir.Value],
    wraparound: bool = False,
    boundscheck: bool = False,
) -> ir.Value:
    """Every array's index comes here. Those of atomics and cache hints are not wrapped yet."""
    if unit.current().typed and wraparound:
        pairs, wraparound = zip(indices, shape, strict=False), False
        indices = [
            array_lowering.fix_integer_index(context, builder, types.intp, *p) for p in pairs
        ]
    integers = [
        AxisIndex(axis, index, extent, wraparound)
        for axis, (index, extent) in enumerate(zip(indices, shape, strict=False))
        if wraparound or _IS_INDEX in vars(index)
    ]
    if unit.current().typed:
        packed = {"C": len(indices) - 1, "F": 0}.get(layout)
        indices = [maskable(builder, index, axis != packed) for axis, index in enumerate(indices)]
    pointer = stock(
        context, builder, data, shape, strides, layout, indices, wraparound, boundscheck
    )
    return note_subscript(pointer, Subscript(pointer, integers))


@seams.get_lowering
def _index_pointer(
    stock: Callable[..., Any], context: Any, function: Any, signature: Any, *args: Any, **kws: Any
) -> Any:
    lowering = stock(context, function, signature, *args, **kws)
    key = getattr(function, "typing_key", function)
    is_item = key is operator.getitem or key is operator.setitem
    if not (is_item and isinstance(signature.args[0], types.CPointer) and unit.current().typed):
        return lowering

    def lower(builder: ir.IRBuilder, operands: Sequence[ir.Value], *loc: Any) -> ir.Value:
        pointer, index, *value = operands
        if isinstance(signature.args[1], types.Integer):
            index = maskable_offset(builder, index)
        return lowering(builder, (pointer, index, *value), *loc)

    return lower
