"""A block's copy from an array to a tile, by `cp.async` wherever the array allows that."""

from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cgutils
from numba_addrspace.lowering.copy import cp_async
from numba_addrspace.lowering.core.assumptions import assume
from numba_addrspace.lowering.core.model import in_space
from numba_addrspace.lowering.core.words import pointing_at, word
from numba_addrspace.lowering.ptx.team import Team
from numba_addrspace.lowering.tensor.tile_addresses import I32, TileRef, covered
from numba_addrspace.types.hardware import VECTOR_BYTES


class TileSource:
    """The top left corner of an array, which goes to a tile in chunks of 16 bytes."""

    def __init__(
        self, context: Any, tile: TileRef, kind: types.Array, array: ir.Value, is_async: bool
    ) -> None:
        self._builder = builder = tile.builder
        struct = context.make_array(kind)(context, builder, array)
        shape, strides = (cgutils.unpack_tuple(builder, x) for x in (struct.shape, struct.strides))
        if tile.layout.is_transposed:
            tile, shape, strides = tile.transposed(), shape[::-1], strides[::-1]
        self._tile, self._strides, self._is_async = tile, strides, is_async
        self._start = in_space(builder, kind, pointing_at(builder, struct.data, cgutils.int8_t))
        assume(builder, "uniform", struct.data, *shape, *strides)
        assume(builder, "uniform", tile.start)
        self._width = VECTOR_BYTES // tile.layout.itemsize
        self._reach = [covered(builder, *axis) for axis in zip(shape, tile.type.shape, strict=True)]

    def fill(self, team: Team, threads: int) -> None:
        builder, (rows, columns) = self._builder, self._tile.type.shape
        across, is_wide = columns // self._width, self._has_vectors()
        chunks, size = rows * across, I32(threads) if threads else team.size
        assume(builder, "threads", team.size, size)

        def place_of(chunk: ir.Value) -> tuple[ir.Value, ir.Value]:
            along = builder.mul(builder.urem(chunk, I32(across)), I32(self._width))
            return builder.udiv(chunk, I32(across)), along

        # Where the threads cover whole rows, each keeps its column, and most is constant.
        is_regular = threads and threads % across == 0 and chunks % threads == 0
        is_whole = (
            self._covers(I32(rows - 1), I32(columns - 1)) if is_regular else cgutils.false_bit
        )
        with builder.if_else(builder.and_(is_wide, is_whole), likely=True) as (whole, ragged):
            with whole:
                first = place_of(builder.urem(team.rank, size))
                for down in range(0, rows, threads // across) if is_regular else ():
                    self._copy_chunk(*first, down)
            with ragged, cgutils.for_range_slice(builder, team.rank, I32(chunks), size, I32) as at:
                self._copy_edge(*place_of(at[0]), is_wide)

    def _has_vectors(self) -> ir.Value:
        builder, (pitch, step) = self._builder, self._strides
        bits = builder.or_(builder.ptrtoint(self._start, pitch.type), pitch)
        is_aligned = cgutils.is_null(builder, builder.urem(bits, bits.type(VECTOR_BYTES)))
        is_packed = builder.icmp_signed("==", step, step.type(self._tile.layout.itemsize))
        return builder.and_(is_aligned, is_packed)

    def _covers(self, *place: ir.Value) -> ir.Value:
        pairs = zip(place, self._reach, strict=True)
        return self._builder.and_(*(self._builder.icmp_signed("<", *pair) for pair in pairs))

    def _source(self, *place: ir.Value) -> ir.Value:
        builder, pointer = self._builder, self._start
        for index, stride in zip(place, self._strides, strict=True):
            pointer = builder.gep(pointer, [builder.mul(builder.zext(index, stride.type), stride)])
        return pointer

    def _copy_chunk(self, row: ir.Value, column: ir.Value, down: int = 0) -> None:
        builder, pitch = self._builder, self._strides[0]
        source = builder.gep(self._source(row, column), [builder.mul(pitch, pitch.type(down))])
        target = self._tile.address(row, column, down)
        if self._is_async:
            cp_async.copy_word(builder, target, source, VECTOR_BYTES)
        else:
            self._write(target, self._read(source, VECTOR_BYTES), VECTOR_BYTES)

    def _copy_edge(self, row: ir.Value, column: ir.Value, is_wide: ir.Value) -> None:
        builder, size = self._builder, self._tile.layout.itemsize
        is_whole = builder.and_(
            is_wide, self._covers(row, builder.add(column, I32(self._width - 1)))
        )
        with builder.if_else(is_whole) as (whole, in_part):
            with whole:
                self._copy_chunk(row, column)
            with in_part:
                target = self._tile.address(row, column)
                self._write(target, word(VECTOR_BYTES)(None), VECTOR_BYTES)
                with builder.if_then(self._covers(row, column)):
                    for n in range(self._width):
                        at = builder.add(column, I32(n))
                        with builder.if_then(self._covers(row, at)):
                            item = self._read(self._source(row, at), size)
                            self._write(builder.gep(target, [I32(n * size)]), item, size)

    def _read(self, pointer: ir.Value, nbytes: int) -> ir.Value:
        return self._builder.load(pointing_at(self._builder, pointer, word(nbytes)), align=nbytes)

    def _write(self, pointer: ir.Value, bits: ir.Value, nbytes: int) -> None:
        self._builder.store(bits, pointing_at(self._builder, pointer, bits.type), align=nbytes)
