"""Neighbouring elements, loaded or stored in one instruction."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cgutils
from numba_addrspace.lowering import qualified
from numba_addrspace.lowering.words import pointing_at, word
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
    lanes, nbytes = _lanes(context, dtype, count), count * itemsize(dtype)
    if qualifiers:
        bits = qualified.load(
            builder, pointing_at(builder, pointer, ir.IntType(8 * nbytes)), qualifiers
        )
    else:
        bits = builder.load(pointing_at(builder, pointer, _in_memory(lanes, nbytes)), align=nbytes)
    vector = builder.bitcast(bits, lanes)
    parts = [builder.extract_element(vector, cgutils.int32_t(n)) for n in range(lanes.count)]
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
    vector, nbytes = pack(context, builder, dtype, elements), len(elements) * itemsize(dtype)
    moved = ir.IntType(8 * nbytes) if qualifiers else _in_memory(vector.type, nbytes)
    pointer, bits = pointing_at(builder, pointer, moved), builder.bitcast(vector, moved)
    if qualifiers:
        qualified.store(builder, pointer, bits, qualifiers)
    else:
        builder.store(bits, pointer, align=nbytes)


def pack(
    context: Any, builder: ir.IRBuilder, dtype: types.Type, elements: Sequence[ir.Value]
) -> ir.Value:
    """Return `elements` as one vector, with the bits that they have in memory."""
    parts = [context.get_value_as_data(builder, dtype, element) for element in elements]
    if isinstance(dtype, types.Complex):
        parts = [builder.extract_value(number, half) for number in parts for half in range(2)]
    vector = _lanes(context, dtype, len(elements))(ir.Undefined)
    for lane, part in enumerate(parts):
        vector = builder.insert_element(vector, part, cgutils.int32_t(lane))
    return vector


def has_lanes(dtype: types.Type) -> bool:
    """Tell whether elements of `dtype` fit the lanes of a vector."""
    return isinstance(dtype, types.Number | types.Boolean | types.NPDatetime | types.NPTimedelta)


def _lanes(context: Any, dtype: types.Type, count: int) -> ir.VectorType:
    if isinstance(dtype, types.Complex):
        return ir.VectorType(context.get_data_type(dtype.underlying_float), 2 * count)
    return ir.VectorType(context.get_data_type(dtype), count)


def _in_memory(lanes: ir.VectorType, nbytes: int) -> ir.Type:
    if lanes.count == 1:
        return lanes.element
    return lanes if nbytes >= 4 * lanes.count else word(nbytes)
