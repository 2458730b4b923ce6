"""Neighbouring elements, loaded or stored in one instruction."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cgutils
from numba_addrspace.lowering.core.words import join, pointing_at, size_of, split, word
from numba_addrspace.lowering.ptx import qualified
from numba_addrspace.types.alignment import itemsize


def load(
    context: Any,
    builder: ir.IRBuilder,
    dtype: types.Type,
    pointer: ir.Value,
    count: int,
    qualifiers: str = "",
) -> list[ir.Value]:
    """Return the `count` elements at `pointer`."""
    lane, nbytes = _lane(context, dtype), count * itemsize(dtype)
    pointer = pointing_at(builder, pointer, _moved(lane, nbytes, qualifiers))
    bits = (
        qualified.load(builder, pointer, qualifiers)
        if qualifiers
        else builder.load(pointer, align=nbytes)
    )
    parts = split(builder, bits, lane)
    if isinstance(dtype, types.Complex):
        parts = [cgutils.pack_struct(builder, parts[n : n + 2]) for n in range(0, len(parts), 2)]
    return [context.get_data_as_value(builder, dtype, part) for part in parts]


def store(
    context: Any,
    builder: ir.IRBuilder,
    dtype: types.Type,
    pointer: ir.Value,
    elements: Sequence[ir.Value],
    qualifiers: str = "",
) -> None:
    """Store `elements` at `pointer`."""
    nbytes = len(elements) * itemsize(dtype)
    moved = _moved(_lane(context, dtype), nbytes, qualifiers)
    bits = builder.bitcast(pack(context, builder, dtype, elements), moved)
    pointer = pointing_at(builder, pointer, moved)
    if qualifiers:
        qualified.store(builder, pointer, bits, qualifiers)
    else:
        builder.store(bits, pointer, align=nbytes)


def pack(
    context: Any, builder: ir.IRBuilder, dtype: types.Type, elements: Sequence[ir.Value]
) -> ir.Value:
    """Return `elements` as one word, with the bits that they have in memory."""
    parts = [context.get_value_as_data(builder, dtype, element) for element in elements]
    if isinstance(dtype, types.Complex):
        parts = [builder.extract_value(number, half) for number in parts for half in range(2)]
    return join(builder, parts)


def has_lanes(dtype: types.Type) -> bool:
    """Tell whether elements of `dtype` fit the lanes of a vector."""
    return isinstance(dtype, types.Number | types.Boolean | types.NPDatetime | types.NPTimedelta)


def _lane(context: Any, dtype: types.Type) -> ir.Type:
    return context.get_data_type(
        dtype.underlying_float if isinstance(dtype, types.Complex) else dtype
    )


def _moved(lane: ir.Type, nbytes: int, qualifiers: str) -> ir.Type:
    """Return the type that the instruction moves."""
    if qualifiers:
        return ir.IntType(8 * nbytes)
    count = nbytes // size_of(lane)
    return lane if count == 1 else word(nbytes) if size_of(lane) < 4 else ir.VectorType(lane, count)
