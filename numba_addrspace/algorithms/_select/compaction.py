"""The kernel of `select`, `three_way_partition` and `unique_by_key`: it keeps some elements.

A warp holds its part of a tile striped. A ballot ranks each row, and what is kept is packed into
the warp's own shared memory. It goes out in whole lines, once the look-back has said where to.
"""

import operator
from collections.abc import Sequence
from typing import Any

from numba import cuda, int32, int64, types, uint32

from numba_addrspace import device as nas
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._plan.sources import Source
from numba_addrspace.algorithms._tile import tile_io
from numba_addrspace.algorithms._tile.intake import flat_outputs
from numba_addrspace.algorithms._tile.look_back import BOARD, Board, link
from numba_addrspace.algorithms._tile.tile_io import Array, Function, Items, Reader, Writer
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.abi.parameters import leaves
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.arrays import adapter_of
from numba_addrspace.runtime.cache.recipes import KernelSource
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.types.hardware import FULL_MASK, WARP_SIZE

COUNTS = dtypes.array(dtypes.INT64)


@device
def _rank_in_row(keeps: bool) -> tuple[int, int]:
    """Return how many of the lanes before this one keep their element, and how many in all."""
    votes = uint32(cuda.ballot_sync(FULL_MASK, keeps))
    return int32(cuda.popc(votes & cuda.lanemask_lt())), int32(cuda.popc(votes))


@device
def pack_passing(packed: Array, items: Items, tests: Any, x: Reader, start: int) -> tuple[int, ...]:
    """Pack the items that pass a test, and return their number. Masks follow each element."""
    kept, present = 0, tile_io.present_from(start + cuda.laneid, x.shape[0])
    for row in nas.unroll(range(len(items))):
        keeps = row * WARP_SIZE < present and tests[0](items[row, 0])
        rank, count = _rank_in_row(keeps)
        if keeps:
            packed[kept + rank] = items[row, 0][0]
        kept += count
    return (kept,)


@device
def pack_three_ways(
    packed: Array, items: Items, tests: Any, x: Reader, start: int
) -> tuple[int, ...]:
    """Pack three parts, and return their lengths. The second grows down, towards the first."""
    per_warp, lane, firsts, seconds = WARP_SIZE * len(items), cuda.laneid, 0, 0
    present = min(max(tile_io.present_from(start, x.shape[0]), 0), per_warp)
    for row in nas.unroll(range(len(items))):
        is_present = row * WARP_SIZE < present - lane
        is_first = is_present and tests[0](items[row, 0])
        is_second = is_present and not is_first and tests[1](items[row, 0])
        (a_rank, a_count), (b_rank, b_count) = _rank_in_row(is_first), _rank_in_row(is_second)
        a, b = firsts + a_rank, seconds + b_rank
        other = per_warp - 1 - b if is_second else per_warp + row * WARP_SIZE + lane - a - b
        packed[a if is_first else other] = items[row, 0][0]
        firsts, seconds = firsts + a_count, seconds + b_count
    return firsts, seconds, present - firsts - seconds


@device
def pack_heads(packed: Array, items: Items, tests: Any, x: Reader, start: int) -> tuple[int, ...]:
    """Pack each item whose key differs from the one before, which lane 0 finds in the row above."""
    lane, kept, present = cuda.laneid, 0, tile_io.present_from(start + cuda.laneid, x.shape[0])
    above = tile_io.read(x, max(min(start, x.shape[0]) - 1, 0))[0]
    for row in nas.unroll(range(len(items))):
        key = items[row, 0][0]
        before, above = nas.warp.shuffle(above if lane == WARP_SIZE - 1 else key, lane - 1), key
        is_head = tests[0](before, key) | (row == 0 and start + lane == 0)
        keeps = is_head & (row * WARP_SIZE < present)
        rank, count = _rank_in_row(keeps)
        if keeps:
            packed[kept + rank] = items[row, 0]
        kept += count
    return (kept,)


@device
def _place(kept: tuple[int, ...], starts: Array, board: Board, counts: Array, size: int) -> None:
    """Find where each warp's part of each output `starts`. The last block writes their lengths.

    A third part has whatever is in neither of the others, so it needs no chain of its own.
    """
    totals = nas.shared.array(starts.shape, int32)
    warp, tile, tiles = tile_io.warp_index(), cuda.blockIdx.x, cuda.gridDim.x
    if cuda.laneid == 0:
        for part in nas.unroll(range(len(starts))):
            totals[part, warp] = kept[part]
    cuda.syncthreads()
    if warp < len(starts):  # each looks back for one
        where, init = (warp, tile, tiles), (int64(0), True)
        link(totals[warp], starts[warp], operator.add, board, where, init)
    cuda.syncthreads()
    if tile == tiles - 1 and cuda.threadIdx.x == cuda.blockDim.x - 1:
        for part in nas.unroll(range(len(kept))):
            count = starts[part, warp] + kept[part] if part < len(starts) else size
            counts[part], size = count, size - count


@device
def write_out(out: Writer, start: int, packed: Array, first: int, count: int, step: int) -> None:
    """Copy what a warp has packed, in stores that begin at multiples of 32 elements."""
    skipped = int32(start) & WARP_SIZE - 1
    for i in nas.unroll(range(cuda.laneid - skipped, count, WARP_SIZE), 4):
        if i >= 0:
            tile_io.write(out, start + i, packed[first + step * i])


def compact(
    x: Reader,
    out: tuple[Writer, ...],
    counts: Array,
    tests: tuple[Function, ...],
    ahead: int,
    board: Board,
    PACK: constexpr,
    ITEM: constexpr,
    KEPT: constexpr,
    TILE: constexpr,
) -> None:
    """`look_back` cites the method."""
    warps, per_warp = TILE.threads // WARP_SIZE, WARP_SIZE * TILE.rows
    starts = nas.shared.array((min(len(out), 2), warps), int64)
    items = nas.local.array((TILE.rows, 1), ITEM)
    warp = tile_io.warp_index()
    packed = nas.shared.array((warps, per_warp * min(len(out), 2)), KEPT)[warp]
    start = (int64(cuda.blockIdx.x) * warps + warp) * per_warp
    if not x.shape[0]:
        if cuda.threadIdx.x < len(out):
            counts[cuda.threadIdx.x] = 0
        return

    tile_io.load(items, x, start + cuda.laneid, x.shape[0], WARP_SIZE)
    tile_io.prefetch(items, x, start + ahead)
    kept = PACK(packed, items, tests, x, start)
    _place(kept, starts, board, counts, x.shape[0])
    for n in nas.unroll(range(len(out))):
        first, step = (per_warp - 1, -1) if n == 1 else (per_warp if n else 0, 1)
        at = starts[n, warp] if n < len(starts) else start
        write_out(out[n], at, packed, first, kept[n], step)
        start -= at


def compaction_source(
    source: Source, kept: Dtype, parts: int, tests: Sequence[types.Type], pack: Any, tile: Tile
) -> KernelSource:
    """In a recipe, return that kernel."""
    arrays = tile_io.reader_type(source), types.UniTuple(tile_io.writer_type(kept), parts), COUNTS
    constants = pack, dtypes.scalar(source.element), dtypes.scalar(kept), tile
    parameters = *arrays, dtypes.tuple_of(*tests), int64, BOARD, *constants
    return KernelSource(compact, parameters, tile.threads, tile.resident, lto=not tile.resident)


def take_outputs(
    call: Call,
    out: Sequence[Any],
    results: Sequence[Dtype],
    size: int,
    counted: int,
    most: Any = None,
) -> tuple[list[list[View]], list[View]]:
    """Take in outputs that have room for `size` elements and, last, their `counted` lengths.

    If those after the first hold counts, `most` is what they come to.
    """
    views: list[list[View]] = []
    for n, dtype in enumerate(results):
        views.append([])
        named = leaves(f"out[{n}]", out[n])
        for (name, array), column in zip(named, dtypes.columns(dtype), strict=True):
            view = call.writes(name, array, column, (size,), in_part=True, most=most if n else None)
            views[-1].append(view)
            if len(view.shape) != 1 or view.size < size:
                problem = f"`{name}` must be 1-D, with room for all {size} elements"
                raise ValueError(f"{problem}, and has the shape {view.shape}")
    name, shape = f"out[{len(results)}]", () if counted == 1 else (counted,)
    return views, flat_outputs(call, name, out[-1], dtypes.INT64, shape, most=size)


def trimmed(out: Any, length: int) -> Any:
    """Return the part of an output that has been written."""
    if isinstance(out, tuple):
        return tuple([trimmed(column, length) for column in out])
    return adapter_of("out", out).head(out, length)
