"""Fragments to and from tiles and arrays."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cgutils
from numba_addrspace.lowering.core.model import in_space
from numba_addrspace.lowering.core.words import join, pointing_at, split
from numba_addrspace.lowering.ptx import vectors
from numba_addrspace.lowering.ptx.primitives import HostBuilder, primitive
from numba_addrspace.lowering.tensor.fragment_values import (
    I32,
    Lane,
    elements_of,
    from_elements,
    registers_of,
)
from numba_addrspace.lowering.tensor.tile_addresses import TileRef, covered
from numba_addrspace.types.alignment import itemsize
from numba_addrspace.types.tensor.fragments import Fragment

_FOUR = ir.LiteralStructType([I32] * 4)
_SQUARE = 16  # the side of what `ldmatrix` and `stmatrix` move, as four 8 x 8 matrices
_STMATRIX_SINCE = (9, 0)


def _lanes_row(tile: TileRef, lane: Lane, top: ir.Value, rows: int, columns: int) -> ir.Value:
    """Return the address of the row of 16 bytes that a lane names, in a square of halves."""
    builder = tile.builder
    along, lower = builder.and_(lane.number, I32(7)), builder.and_(lane.number, I32(8))
    right = builder.lshr(builder.and_(lane.number, I32(16)), I32(1))
    row, column = builder.or_(top, lower), right
    if tile.layout.is_transposed:
        return tile.address(row, builder.or_(column, along), rows, columns)
    return tile.address(builder.or_(row, along), column, rows, columns)


def load_square(
    tile: TileRef, lane: Lane, top: ir.Value, rows: int, columns: int
) -> list[ir.Value]:
    """Return a warp's 16 x 16 halves from `(top + rows, columns)`, as a fragment has them."""
    pointer = _lanes_row(tile, lane, top, rows, columns)
    load = _load_matrices(tile.builder, _FOUR, pointer, shape=_shape_of(tile))
    return registers_of(tile.builder, load)


def _shape_of(tile: TileRef) -> str:
    return "x4.trans" if tile.layout.is_transposed else "x4"


def _squares(fragment: Fragment) -> list[tuple[int, int]]:
    """Return the corner of each, unless the fragment is not made of whole squares of halves."""
    if not fragment.is_packed or fragment.shape[1] % _SQUARE:
        return []
    return list(itertools.product(fragment.bands, range(0, fragment.shape[1], _SQUARE)))


def _runs_in(tile: TileRef, fragment: Fragment, lane: Lane) -> tuple[int, list[ir.Value]]:
    """Return how many of a thread's elements are neighbours in a tile, and each such address."""
    width = 1 if tile.layout.is_transposed else 2
    return width, [tile.address(lane.row, lane.column, *at) for at in fragment.places[::width]]


def load_from_tile(context: Any, tile: TileRef, fragment: Fragment) -> ir.Value:
    """Return a tile of the fragment's shape and dtype as its value."""
    builder, lane = tile.builder, Lane(tile.builder, fragment.group)
    if squares := _squares(fragment):
        words = [word for at in squares for word in load_square(tile, lane, lane.top, *at)]
        return cgutils.pack_array(builder, words)
    width, pointers = _runs_in(tile, fragment, lane)
    runs = (vectors.load(context, builder, fragment.dtype, at, width) for at in pointers)
    return from_elements(builder, fragment, [item for run in runs for item in run])


def store_to_tile(
    context: Any, tile: TileRef, fragment: Fragment, value: ir.Value, cc: tuple[int, int]
) -> None:
    """Do the reverse."""
    builder, lane = tile.builder, Lane(tile.builder, fragment.group)
    if cc >= _STMATRIX_SINCE and (squares := _squares(fragment)):
        words = registers_of(builder, value)
        for n, at in enumerate(squares):
            pointer, own = _lanes_row(tile, lane, lane.top, *at), words[4 * n :][:4]
            _store_matrices(builder, ir.VoidType(), pointer, *own, shape=_shape_of(tile))
        return
    items, (width, pointers) = elements_of(builder, fragment, value), _runs_in(tile, fragment, lane)
    for n, pointer in enumerate(pointers):
        vectors.store(context, builder, fragment.dtype, pointer, items[n * width :][:width])


class ArrayCorner:
    """A thread's part of the top left corner of a 2-D array, which may be smaller than a fragment.

    Pairs move in one instruction, and with no test, if the array turns out to allow that.
    """

    def __init__(
        self, context: Any, builder: ir.IRBuilder, kind: types.Array, array: ir.Value, of: Fragment
    ) -> None:
        self._context, self._builder, self._kind, self._fragment = context, builder, kind, of
        struct = context.make_array(kind)(context, builder, array)
        self._lane = lane = Lane(builder, of.group)
        self._shape = cgutils.unpack_tuple(builder, struct.shape)
        self._strides = cgutils.unpack_tuple(builder, struct.strides)
        self._size, self._data = itemsize(kind.dtype), struct.data
        self._origin = lane.row, lane.column if of.shape[1] > 1 else I32(0)

    def load(self) -> ir.Value:
        """Return it as a fragment of the array's dtype, with zeros past its edges."""
        context, builder, fragment = self._context, self._builder, self._fragment
        zero = context.get_constant_null(fragment.dtype)
        slots = [cgutils.alloca_once_value(builder, zero) for _ in fragment.places]

        def load(n: int, pointer: ir.Value, width: int) -> None:
            items = vectors.load(context, builder, fragment.dtype, pointer, width)
            for item, slot in zip(items, slots[n:], strict=False):
                builder.store(item, slot)

        self._visit(load)
        return from_elements(builder, fragment, [builder.load(slot) for slot in slots])

    def store(self, items: Sequence[ir.Value]) -> None:
        """Write elements of the array's dtype, as far as they fit."""
        context, builder, dtype = self._context, self._builder, self._kind.dtype
        is_holder = cgutils.true_bit  # four lanes have each value of a lone column
        if self._fragment.shape[1] == 1:
            is_holder = cgutils.is_null(builder, self._lane.in_quad)
        with builder.if_then(is_holder):
            self._visit(lambda n, at, w: vectors.store(context, builder, dtype, at, items[n:][:w]))

    def _visit(self, access: Callable[[int, ir.Value, int], None]) -> None:
        builder, places = self._builder, self._fragment.places
        if self._fragment.shape[1] == 1:
            return self._visit_singly(access)
        with builder.if_else(self._has_pairs(), likely=True) as (in_pairs, singly):
            with in_pairs:
                for numbers, row in self._rows():
                    for n in numbers[::2]:
                        access(n, self._along(row, cgutils.intp_t(self._size), places[n][1]), 2)
            with singly:
                return self._visit_singly(access)

    def _visit_singly(self, access: Callable[[int, ir.Value, int], None]) -> None:
        """It goes by steps, or NVVM would hoist each column's offset, and spill them all."""
        places, room = self._fragment.places, self._room(1)
        for numbers, pointer in self._rows():
            for before, n in itertools.pairwise([numbers[0], *numbers]):
                pointer = self._along(pointer, self._strides[1], places[n][1] - places[before][1])
                with self._if_within(room, places[n][1]):
                    access(n, pointer, 1)

    def _has_pairs(self) -> ir.Value:
        builder, word = self._builder, cgutils.intp_t
        bits = builder.or_(builder.ptrtoint(self._data, word), self._strides[0])
        is_aligned = cgutils.is_null(builder, builder.urem(bits, word(2 * self._size)))
        is_packed = builder.icmp_signed("==", self._strides[1], word(self._size))
        is_wide = builder.icmp_signed(">=", self._shape[1], word(self._fragment.shape[1]))
        return builder.and_(builder.and_(is_aligned, is_packed), is_wide)

    def _rows(self) -> Iterator[tuple[list[int], ir.Value]]:
        """Yield the numbers of a row's elements and the first one's address, if the row exists."""
        builder, places, room = self._builder, self._fragment.places, self._room(0)
        first = in_space(builder, self._kind, pointing_at(builder, self._data, cgutils.int8_t))
        for index, stride in zip(self._origin, self._strides, strict=True):
            first = builder.gep(first, [builder.mul(builder.zext(index, stride.type), stride)])
        for row in sorted({row for row, _ in places}):
            with self._if_within(room, row):
                numbers = [n for n, place in enumerate(places) if place[0] == row]
                yield numbers, self._along(first, self._strides[0], row)

    def _along(self, pointer: ir.Value, stride: ir.Value, steps: int) -> ir.Value:
        return self._builder.gep(pointer, [self._builder.mul(stride, stride.type(steps))])

    def _room(self, axis: int) -> ir.Value:
        """Return how far the array and the fragment both reach past a thread's first element."""
        reach = covered(self._builder, self._shape[axis], self._fragment.shape[axis])
        return self._builder.sub(reach, self._origin[axis])

    def _if_within(self, room: ir.Value, steps: int) -> contextlib.AbstractContextManager[Any]:
        return self._builder.if_then(self._builder.icmp_signed(">", room, I32(steps)))


def _rows_of_matrices(host: HostBuilder, row: ir.Value, shape: str) -> Iterator[list[ir.Value]]:
    """Yield the addresses of a lane's part of each matrix: of a word, or of its two halves."""
    lane, word = host.service("lane"), cgutils.intp_t
    host.service("exchange", row)  # all 32 lanes meet, and can then ask for each one's operand
    quad, pair = host.udiv(lane, word(4)), host.mul(host.urem(lane, word(4)), word(2))

    def at(source: ir.Value, column: ir.Value, first: int, bits: int) -> ir.Value:
        start = host.service("operand_of", host.add(source, word(first)))
        address = host.add(start, host.mul(column, word(2)))
        return host.inttoptr(address, ir.IntType(bits).as_pointer(row.type.addrspace))

    for first in range(0, 32, 8):
        if shape.endswith("trans"):
            yield [at(pair, quad, first + n, 16) for n in range(2)]
        else:
            yield [at(quad, pair, first, 32)]


@primitive(
    "ldmatrix.sync.aligned.m8n8.{shape}.shared.b16 {{$0, $1, $2, $3}}, [$4];",
    "=r,=r,=r,=r,l,~{{memory}}",
    convergent=True,
)
def _load_matrices(host: HostBuilder, row: ir.Value, *, shape: str) -> ir.Value:
    parts = ([host.load(at) for at in each] for each in _rows_of_matrices(host, row, shape))
    return cgutils.pack_struct(host, [join(host, each) for each in parts])


@primitive(
    "stmatrix.sync.aligned.m8n8.{shape}.shared.b16 [$0], {{$1, $2, $3, $4}};",
    "l,r,r,r,r,~{{memory}}",
    convergent=True,
)
def _store_matrices(host: HostBuilder, row: ir.Value, *words: ir.Value, shape: str) -> None:
    for word, pointers in zip(words, _rows_of_matrices(host, row, shape), strict=True):
        parts = split(host, word, pointers[0].type.pointee)
        for part, pointer in zip(parts, pointers, strict=True):
            host.store(part, pointer)
