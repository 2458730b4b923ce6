"""A tile as a value, and where each of its elements lies."""

from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import StructModel, cgutils, register_model
from numba_addrspace.lowering.core.assumptions import AxisIndex, Subscript, note_subscript
from numba_addrspace.types import AddressSpace
from numba_addrspace.types.hardware import CACHE_LINE_BYTES, VECTOR_BYTES
from numba_addrspace.types.tensor.shared_tiles import ATOM_ROWS, SharedTile

I32 = cgutils.int32_t


@register_model(SharedTile)
class _SharedTileModel(StructModel):
    """`skipped` is how many bytes into its slab a narrow band of columns begins."""

    def __init__(self, manager: Any, tile: SharedTile) -> None:
        super().__init__(manager, tile, [("start", types.voidptr), ("skipped", types.int32)])


def in_shared(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    """Return a generic pointer as one in shared memory."""
    return builder.addrspacecast(pointer, cgutils.int8_t.as_pointer(AddressSpace.SHARED.value))


def advanced(builder: ir.IRBuilder, pointer: ir.Value, nbytes: ir.Value | int) -> ir.Value:
    """Return a pointer to bytes, moved on by a count that has 32 bits."""
    return builder.gep(pointer, [I32(nbytes) if isinstance(nbytes, int) else nbytes], inbounds=True)


def checked(builder: ir.IRBuilder, pointer: ir.Value, *indices: tuple[ir.Value, int]) -> ir.Value:
    """Return `pointer`, of which the emulator checks that each index is within its extent."""
    axes = [AxisIndex(n, i, cgutils.intp_t(extent), False) for n, (i, extent) in enumerate(indices)]
    copy = advanced(builder, pointer, 0)
    return note_subscript(copy, Subscript(copy, axes))


def covered(builder: ir.IRBuilder, extent: ir.Value, most: int) -> ir.Value:
    """Return how many of a tile's `most` rows or columns an array has, in 32 bits."""
    limit = extent.type(most)
    is_short = builder.icmp_signed("<", extent, limit)
    return builder.trunc(builder.select(is_short, extent, limit), I32)


def tile_at(builder: ir.IRBuilder, start: ir.Value, skipped: ir.Value | None = None) -> ir.Value:
    """Return the value of a tile."""
    return cgutils.make_anonymous_struct(builder, [start, skipped or I32(0)])


class TileRef:
    """A tile's type and value, for code that addresses it."""

    def __init__(self, builder: ir.IRBuilder, tile: SharedTile, value: ir.Value) -> None:
        self.builder, self.type, self.layout, self._value = builder, tile, tile.layout, value
        self.generic_start = builder.extract_value(value, 0)
        self.start = in_shared(builder, self.generic_start)
        is_narrow = self.layout.row_bytes < self.layout.swizzle
        self.skipped = builder.extract_value(value, 1) if is_narrow else I32(0)

    def transposed(self) -> "TileRef":
        """Return its transpose."""
        flipped = self.type.but(is_transposed=not self.layout.is_transposed)
        return TileRef(self.builder, flipped, self._value)

    def address(self, row: ir.Value, column: ir.Value, rows: int = 0, columns: int = 0) -> ir.Value:
        """Return that of the element at `(row + rows, column + columns)`.

        The constants are kept out of the swizzle where they can be, so that they end up in the
        instruction, and many accesses share one register.
        """
        builder, (_, _, swizzle, pitch, is_transposed) = self.builder, self.layout
        if is_transposed:
            row, column, rows, columns = column, row, columns, rows
        atoms, rows = divmod(rows, ATOM_ROWS)
        slabs, nbytes = divmod(columns * self.layout.itemsize, swizzle)

        down = builder.mul(builder.add(row, I32(rows)), I32(swizzle))
        along = builder.mul(column, I32(self.layout.itemsize))
        along = builder.add(builder.add(along, self.skipped), I32(nbytes))
        line = builder.udiv(down, I32(CACHE_LINE_BYTES))
        twist = builder.urem(builder.mul(line, I32(VECTOR_BYTES)), I32(swizzle))
        within = builder.or_(down, builder.xor(builder.urem(along, I32(swizzle)), twist))
        offset = builder.add(builder.mul(builder.udiv(along, I32(swizzle)), I32(pitch)), within)
        fixed = slabs * pitch + atoms * ATOM_ROWS * swizzle
        return advanced(builder, advanced(builder, self.start, offset), fixed)
