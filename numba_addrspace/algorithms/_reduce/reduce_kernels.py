"""The kernels that reduce each line of a batch in one launch. A whole array is one such line.

A line is cut into chunks, one for each block that works on it, and a chunk into stretches, one for
each warp or thread. The line's last block waits for the totals of the others, and reduces those.
"""

from typing import NamedTuple

from numba import boolean, cuda, int32, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.operators import Map, device
from numba_addrspace.algorithms._plan.sources import Source
from numba_addrspace.algorithms._reduce.stretches import reduce_in_thread, reduce_in_warp
from numba_addrspace.algorithms._tile import tile_io
from numba_addrspace.algorithms._tile.look_back import BOARD, Board, collect, publish
from numba_addrspace.algorithms._tile.tile_io import Array, Element, Function, Reader, Writer
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.types.hardware import FULL_MASK, WARP_SIZE


class LineDivision(NamedTuple):
    """How each line is shared out. What `shift` counts depends on the kernel."""

    chunks: int
    shift: int
    stretch: int


@device
def _join_warps(totals: Array, op: Function, total: Element, shift: int, is_busy: bool) -> Element:
    """Return the reduction of a team's totals. `is_busy` is of the warp that this lane counts."""
    warp, lane = tile_io.warp_index(), cuda.laneid
    if lane == 0:
        totals[warp] = total
    cuda.syncthreads()
    busy = int32(cuda.popc(cuda.ballot_sync(FULL_MASK, is_busy & (lane >> shift == 0))))
    teammate = totals[warp >> shift << shift | lane & (1 << shift) - 1]
    return nas.warp.reduce(teammate, op, count=max(busy, 1))


@device
def _finish(
    out: Writer, op: Function, total: Element, size: int, init: tuple[Element, bool]
) -> None:
    start, has_start = init
    tile_io.write(out, 0, (op(start, total) if has_start else total) if size else start)


def reduce_by_warps(
    x: Reader,
    out: Writer,
    op: Function,
    init: tuple[Element, bool],
    division: LineDivision,
    board: Board,
    VALUE: constexpr,
    COMMUTES: constexpr,
    TILE: constexpr,
) -> None:
    """For lines that lie along memory. A team of `1 << shift` warps takes a chunk."""
    totals = nas.shared.array(TILE.threads // WARP_SIZE, VALUE)
    items = nas.local.array((TILE.rows, TILE.width), VALUE)
    (chunks, shift, stretch), size, lane = division, x.shape[-1], cuda.laneid
    warp = int64(cuda.blockIdx.x) * (cuda.blockDim.x // WARP_SIZE) + tile_io.warp_index()
    team, rank = warp >> shift, int32(warp) & (1 << shift) - 1
    n, chunk = tile_io.split(team, chunks)
    line, target = tile_io.line_of(x, out, min(n, tile_io.lines_in(x) - 1))

    # Reduce the chunk.
    start = (chunk << shift) * stretch
    first = start + rank * stretch
    total = reduce_in_warp(line, op, items, first, min(first + stretch, size), COMMUTES, init[0])
    if shift:
        total = _join_warps(totals, op, total, shift, start + lane * stretch < size)

    # Reduce the line. Then the team is a whole block.
    if chunks > 1:
        if cuda.threadIdx.x == 0:
            publish(board, team, total)
        if chunk < chunks - 1:
            return
        share = (int32(chunks) - 1) // TILE.threads + 1
        left = int32(chunks) - cuda.threadIdx.x * share
        total = collect(board, op, team + 1 - left, min(left, share), 1, total)
        cuda.syncthreads()
        lanes = int32(cuda.popc(cuda.ballot_sync(FULL_MASK, left > 0)))
        total = nas.warp.reduce(total, op, count=max(lanes, 1))
        total = _join_warps(totals, op, total, shift, lane * WARP_SIZE * share < chunks)

    if rank == 0 and lane == 0 and n < tile_io.lines_in(x):
        _finish(target, op, total, size, init)


@device
def _join_threads(totals: Array, op: Function, total: Element, shift: int, busy: int) -> Element:
    """Return the reduction of a line's first `busy` threads, in the first. They lie far apart."""
    thread, distance = cuda.threadIdx.x, 1
    rank = thread >> shift
    while distance < busy:
        if rank & 2 * distance - 1 == distance:
            totals[thread] = total
        cuda.syncthreads()
        if rank & 2 * distance - 1 == 0 and rank + distance < busy:
            total = op(total, totals[thread + (distance << shift)])
        distance *= 2
    return total


def reduce_by_threads(
    x: Reader,
    out: Writer,
    op: Function,
    init: tuple[Element, bool],
    division: LineDivision,
    board: Board,
    VALUE: constexpr,
    COMMUTES: constexpr,
    TILE: constexpr,
) -> None:
    """For lines that are short, or lie side by side. A block takes a chunk of `1 << shift`."""
    totals = nas.shared.array(TILE.threads, VALUE)
    run = nas.local.array((1, TILE.width), VALUE)
    (chunks, shift, stretch), size, lines = division, x.shape[-1], tile_io.lines_in(x)
    ranks, rank = cuda.blockDim.x >> shift, cuda.threadIdx.x >> shift
    chunk, group = tile_io.split(cuda.blockIdx.x, (lines - 1 >> shift) + 1)
    n = (group << shift) + (cuda.threadIdx.x & (1 << shift) - 1)
    line, target = tile_io.line_of(x, out, min(n, lines - 1))

    # Reduce the chunk. If they may, its threads take turns, so that a warp reads neighbours.
    start = chunk * ranks * stretch
    length = min(size - start, ranks * stretch)
    if COMMUTES:
        busy, step = int32(min(length, ranks)), ranks
        first, count = start + rank, (length - rank - 1 >> int32(cuda.ffs(ranks)) - 1) + 1
    else:
        busy, step = int32(tile_io.split(length - 1, stretch)[0]) + 1 if length else 0, 1
        first, count = start + rank * stretch, min(length - rank * stretch, stretch)
    total = reduce_in_thread(line, op, run, first, count, step, init[0])
    total = _join_threads(totals, op, total, shift, busy)

    # Reduce the line.
    if chunks > 1:
        if rank == 0 and n < lines:
            publish(board, chunk * lines + n, total)
        if chunk < chunks - 1:
            return
        share = (int32(chunks) - 1) // ranks + 1
        slot, left = rank * share * lines + min(n, lines - 1), int32(chunks) - rank * share
        total = collect(board, op, slot, min(left, share), lines, total)
        cuda.syncthreads()
        total = _join_threads(totals, op, total, shift, (int32(chunks) - 1) // share + 1)

    if rank == 0 and n < lines:
        _finish(target, op, total, size, init)


class Reducing(NamedTuple):
    """What those kernels are built for. With a `column`, only that is written."""

    source: Source
    op: Map
    result: Dtype
    commutes: bool
    rank: int
    column: int | None = None


@recipe
def reduction_kernel(by_warps: bool, reducing: Reducing, tile: Tile) -> KernelSource:
    """Return either of them."""
    source, op, result, commutes, rank, column = reducing
    value = dtypes.scalar(op.result)
    arrays = (
        tile_io.reader_type(source, rank, op.result),
        tile_io.writer_type(result, rank, column=column),
    )
    division = dtypes.named(LineDivision, int64, int32, int64)
    parameters = *arrays, op.parameter(), dtypes.tuple_of(value, boolean), division, BOARD
    kernel = reduce_by_warps if by_warps else reduce_by_threads
    return KernelSource(kernel, (*parameters, value, commutes, tile), tile.threads, tile.resident)
