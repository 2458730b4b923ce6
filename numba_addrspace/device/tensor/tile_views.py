"""The definition of `nas.shared.tile`, and of a tile's views and elements."""

import operator
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import array_lowering, cgutils, cuda_target, parse_dtype
from numba_addrspace.device import operands, shared
from numba_addrspace.device.builtins import Emitter, defines, refuse
from numba_addrspace.device.sync.members import attribute, constant_attribute, method, operation
from numba_addrspace.device.sync.requirements import allocate_shared, integer, require_typed
from numba_addrspace.lowering.core.compute_capability import architecture
from numba_addrspace.lowering.ptx import vectors
from numba_addrspace.lowering.tensor import proxy_fences
from numba_addrspace.lowering.tensor.tile_addresses import I32, TileRef, advanced, checked, tile_at
from numba_addrspace.types import AddressSpace
from numba_addrspace.types.alignment import itemsize
from numba_addrspace.types.half_types import NUMBERS, listed
from numba_addrspace.types.hardware import VECTOR_BYTES, limit
from numba_addrspace.types.structure import as_items
from numba_addrspace.types.tensor.shared_tiles import (
    ATOM_ROWS,
    SWIZZLES,
    TILE_ALIGNMENT,
    SharedTile,
    SwizzledLayout,
    swizzle_for,
)


def constant_shape(name: str, shape: types.Type) -> tuple[int, ...]:
    """Return the extents in the type of a shape, or refuse one that is not constant."""
    extents: Any = tuple(getattr(each, "literal_value", None) for each in as_items(shape))
    if not all(type(extent) is int for extent in extents):
        problem = f"{name}: the shape must be a constant, not a variable of type {shape}"
        refuse(problem, "make it of literals, globals and parameters marked `nas.constexpr`")
    return extents


def named_dtype(name: str, given: types.Type) -> types.Type:
    """Return the element type that an argument names."""
    if not isinstance(dtype := parse_dtype(given), NUMBERS):
        refuse(f"{name} cannot take {given} for a dtype", "give one such as `nas.bfloat16`")
    return dtype


def require_matrix(name: str, given: types.Type) -> SharedTile:
    """Refuse anything but a tile of two axes."""
    if not isinstance(given, SharedTile):
        fix = "make it with `nas.shared.tile`, which has the alignment and the swizzle"
        refuse(f"{name} takes a tile, not {given}", fix)
    if len(given.shape) != 2:
        refuse(f"{name} takes one matrix, not {given}", "pick a stage first, as in `tiles[s]`")
    return given


@defines(shared.tile, "shared.tile")
def _tile(shape: types.Type, dtype: types.Type) -> tuple[types.Type, Emitter]:
    require_typed(name := "nas.shared.tile")
    extents, element = constant_shape(name, shape), named_dtype(name, dtype)
    if len(extents) < 2 or min(extents) < 1:
        fix = "give its rows and its columns, after any stages"
        refuse(f"{name} cannot have the shape {extents}", fix)
    rows, columns = extents[-2:]
    if rows % ATOM_ROWS:
        problem = f"a tile's swizzle repeats after {ATOM_ROWS} rows, and this has {rows}"
        refuse(problem, f"give it {rows + -rows % ATOM_ROWS} rows")
    if not (swizzle := swizzle_for(nbytes := columns * itemsize(element))):
        step = min(SWIZZLES) // itemsize(element)
        problem = f"a tile's rows are a multiple of {min(SWIZZLES)} bytes, and these have {nbytes}"
        refuse(problem, f"give it {columns + -columns % step} columns")
    layout = SwizzledLayout(element, extents, swizzle, pitch=rows * swizzle)
    if layout.nbytes > (most := limit(AddressSpace.SHARED, architecture())):
        problem = f"this tile takes {layout.nbytes} bytes, and a block has {most} of shared memory"
        refuse(problem, "make it smaller, or give it fewer stages")

    def emit(context: Any, builder: ir.IRBuilder, *_: ir.Value) -> ir.Value:
        return tile_at(builder, allocate_shared(context, builder, layout.nbytes, TILE_ALIGNMENT))

    return SharedTile(layout), emit


constant_attribute(SharedTile, "shape", lambda tile: tile.shape)
constant_attribute(SharedTile, "dtype", lambda tile: tile.dtype)
constant_attribute(SharedTile, "nbytes", lambda tile: tile.layout.nbytes)


@attribute(SharedTile, "T")
def _transposed(tile: SharedTile) -> tuple[types.Type, Emitter]:
    flipped = require_matrix("`T`", tile).but(is_transposed=not tile.layout.is_transposed)
    return flipped, lambda context, builder, value: value


def _within(
    context: Any, builder: ir.IRBuilder, given: types.Type, index: ir.Value, extent: int
) -> ir.Value:
    """Return an index in 64 bits. As in an array, a negative one counts from the end."""
    plain = types.unliteral(given)
    index, size = context.cast(builder, index, given, plain), cgutils.intp_t(extent)
    return array_lowering.fix_integer_index(context, builder, plain, index, size)


def _word(builder: ir.IRBuilder, index: ir.Value) -> ir.Value:
    """The mask changes no index that is right, and shows NVVM that none is negative."""
    return builder.and_(builder.trunc(index, I32), I32(0x3FFFF))


def _check_index(tile: SharedTile, index: types.Type, extent: int) -> None:
    integer(str(tile), "an index", index)
    if isinstance(index, types.IntegerLiteral) and not -extent <= index.literal_value < extent:
        fix = f"give one from 0 to {extent - 1}"
        refuse(f"the index {index.literal_value} is outside {tile}", fix)


def _band(
    axis: int, name: str, tile: SharedTile, i: types.Type, n: Any
) -> tuple[types.Type, Emitter]:
    layout, extent = require_matrix(f"`{name}`", tile).layout, tile.shape[axis]
    if type(n) is not int or n < 1 or extent % n:
        refuse(f"{tile} has no bands of {n!r} {name}", f"give a number that divides {extent}")
    _check_index(tile, i, extent // n)
    is_of_rows, nbytes = axis == layout.is_transposed, n * layout.itemsize
    if is_of_rows and n % ATOM_ROWS:
        problem = f"a band of {n} {name} would cut the swizzle of {tile}"
        refuse(problem, f"give a multiple of {ATOM_ROWS}")
    is_narrow = layout.swizzle % nbytes == 0 and nbytes >= VECTOR_BYTES
    if not (is_of_rows or is_narrow or nbytes % layout.swizzle == 0):
        slab, least = (size // layout.itemsize for size in (layout.swizzle, VECTOR_BYTES))
        problem = f"a band of {n} {name} would cut the swizzle of {tile}"
        refuse(problem, f"give a multiple of {slab}, or a power of two from {least}")

    def emit(context: Any, builder: ir.IRBuilder, value: ir.Value, held: ir.Value) -> ir.Value:
        whole, index = (
            TileRef(builder, tile, value),
            _within(context, builder, i, held, extent // n),
        )
        swizzle, skipped = I32(layout.swizzle), whole.skipped
        if is_of_rows:
            offset = builder.mul(_word(builder, index), I32(n * layout.swizzle))
        else:
            along = builder.add(builder.mul(_word(builder, index), I32(nbytes)), skipped)
            offset = builder.mul(builder.udiv(along, swizzle), I32(layout.pitch))
            skipped = builder.urem(along, swizzle)
        start = advanced(builder, whole.generic_start, offset)
        return tile_at(builder, checked(builder, start, (index, extent // n)), skipped)

    return tile.but(shape=(n, layout.shape[1]) if is_of_rows else (layout.shape[0], n)), emit


@method(SharedTile, "rows", "n")
def _rows(tile: SharedTile, i: types.Type, n: Any) -> tuple[types.Type, Emitter]:
    return _band(0, "rows", tile, i, n)


@method(SharedTile, "columns", "n")
def _columns(tile: SharedTile, i: types.Type, n: Any) -> tuple[types.Type, Emitter]:
    return _band(1, "columns", tile, i, n)


def _indexing(tile: SharedTile, index: types.Type) -> tuple[types.Type, Emitter]:
    """Return a tile and an emitter of its value, or the dtype and an emitter of an address."""
    indices, leading = as_items(index), len(tile.shape) - 2
    are_integers = all(isinstance(each, types.Integer) for each in indices)
    if not (are_integers and (0 < len(indices) <= leading or len(indices) == leading + 2)):
        fix = "give an integer for each axis, or take a band with `rows` or `columns`"
        refuse(f"cannot index {tile} with {types.unliteral(index)}", fix)
    for each, extent in zip(indices, tile.shape, strict=False):
        _check_index(tile, each, extent)
    shape = tile.layout.shape
    steps = [tile.but(shape=shape[n + 1 :]).layout.nbytes for n in range(leading)]
    inner = tile.but(shape=shape[min(len(indices), leading) :])

    def emit(context: Any, builder: ir.IRBuilder, value: ir.Value, held: ir.Value) -> ir.Value:
        items = (
            cgutils.unpack_tuple(builder, held) if isinstance(index, types.BaseTuple) else [held]
        )
        axes = list(zip(indices, items, tile.shape, strict=False))
        bounds = [(_within(context, builder, *axis), axis[-1]) for axis in axes]
        words, start = [_word(builder, at) for at, _ in bounds], builder.extract_value(value, 0)
        for word, step in zip(words, steps, strict=False):
            start = advanced(builder, start, builder.mul(word, I32(step)))
        picked = builder.insert_value(value, checked(builder, start, *bounds), 0)
        if len(indices) <= leading:
            return picked
        return TileRef(builder, inner, picked).address(*words[-2:])

    return inner if len(indices) <= leading else tile.dtype, emit


@operation(operator.getitem, SharedTile, 2)
def _getitem(tile: SharedTile, index: types.Type) -> tuple[types.Type, Emitter]:
    result, find = _indexing(tile, index)

    def load(context: Any, builder: ir.IRBuilder, *held: ir.Value) -> ir.Value:
        proxy_fences.note_unfenced(builder, proxy_fences.READS)
        return vectors.load(context, builder, tile.dtype, find(context, builder, *held), 1)[0]

    return result, find if isinstance(result, SharedTile) else load


@operation(operator.setitem, SharedTile, 3)
def _setitem(tile: SharedTile, index: types.Type, item: types.Type) -> tuple[types.Type, Emitter]:
    result, find = _indexing(tile, index)
    if result != tile.dtype or cuda_target.typing_context.can_convert(item, tile.dtype) is None:
        fix = f"store one {listed([tile.dtype])} at a time, or call `nas.fragment.store`"
        refuse(f"cannot assign {types.unliteral(item)} to that part of {tile}", fix)

    def emit(context: Any, builder: ir.IRBuilder, *held: ir.Value) -> None:
        proxy_fences.note_unfenced(builder, proxy_fences.WRITES)
        element = operands.as_element(context, builder, held[2], item, tile)
        vectors.store(context, builder, tile.dtype, find(context, builder, *held[:2]), [element])

    return types.none, emit
