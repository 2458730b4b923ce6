"""The kernels that scan each line of a batch in one pass. A whole array is one such line."""

from typing import NamedTuple

from numba import boolean, cuda, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.operators import Map, device
from numba_addrspace.algorithms._plan.sources import Source
from numba_addrspace.algorithms._tile import tile_io
from numba_addrspace.algorithms._tile.look_back import BOARD, Board, link
from numba_addrspace.algorithms._tile.tile_io import Element, Function, Items, Reader, Writer
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.types.hardware import WARP_SIZE


@device
def _prepend(op: Function, prefix: Element, run: Items) -> None:
    for i in nas.unroll(range(len(run))):
        run[i] = op(prefix, run[i])


@device
def _scan_warp(items: Items, op: Function) -> Element:
    """Scan a warp's striped items in place, and return their total."""
    total = items[0, 0]
    for row in nas.unroll(range(len(items))):
        own = nas.warp.inclusive_scan(items[row], op, total=True)
        if row:
            _prepend(op, total, items[row])
        total = op(total, own) if row else own
    return total


@device
def _shift_right(items: Items, entering: Element) -> None:
    rows, width = items.shape
    for row in nas.unroll(range(rows)):
        passed = nas.warp.shuffle(items[row, width - 1], cuda.laneid - 1)
        for i in nas.unroll(range(width - 1, 0, -1)):
            items[row, i] = items[row, i - 1]
        items[row, 0], entering = passed if cuda.laneid else entering, passed


def scan_by_blocks(
    x: Reader,
    out: Writer,
    op: Function,
    init: tuple[Element, bool],
    tiles: int,
    ahead: int,
    board: Board,
    VALUE: constexpr,
    EXCLUSIVE: constexpr,
    TILE: constexpr,
) -> None:
    """A block takes a tile, which never leaves the registers. `look_back` cites the method."""
    totals = nas.shared.array(TILE.threads // WARP_SIZE, VALUE)
    items = nas.local.array((TILE.rows, TILE.width), VALUE)
    tile, n = tile_io.split(cuda.blockIdx.x, tile_io.lines_in(x))  # neighbouring lines run together
    (line, target), size, warp = tile_io.line_of(x, out, n), x.shape[-1], tile_io.warp_index()
    start = (tile * (cuda.blockDim.x // WARP_SIZE) + warp) * WARP_SIZE * items.size
    first, step = start + cuda.laneid * TILE.width, WARP_SIZE * TILE.width

    # Load, and scan each warp's part.
    tile_io.load(items, line, first, size, step)
    tile_io.prefetch(items, line, start + ahead)
    total = _scan_warp(items, op)
    if cuda.laneid == 0:
        totals[warp] = total
    if EXCLUSIVE:
        _shift_right(items, total)  # which only holds the place of the prefix
    cuda.syncthreads()

    # Find what comes before it.
    if warp == 0:
        link(totals, totals, op, board, (n, tile, tiles), init)
    cuda.syncthreads()

    # Put that in front, and store.
    prefix = totals[warp]
    if init[1] or start:
        for row in nas.unroll(range(TILE.rows)):
            _prepend(op, prefix, items[row])
    if EXCLUSIVE and cuda.laneid == 0:
        items[0, 0] = prefix
    tile_io.store(target, items, first, size, step)


def scan_by_threads(
    x: Reader,
    out: Writer,
    op: Function,
    init: tuple[Element, bool],
    VALUE: constexpr,
    EXCLUSIVE: constexpr,
    TILE: constexpr,
) -> None:
    """A thread takes a line, for lines that are short or lie side by side."""
    items = nas.local.array((TILE.rows, TILE.width), VALUE)
    n, size = int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x, x.shape[-1]
    if n >= tile_io.lines_in(x):
        return
    (line, target), (total, has_total) = tile_io.line_of(x, out, n), init
    for first in nas.unroll(range(0, size, items.size), 1):
        tile_io.load(items, line, first, size, TILE.width)
        for i in nas.unroll(range(items.size)):
            before, item = total, items[i // TILE.width, i % TILE.width]
            if i < tile_io.present_from(first, size):
                total, has_total = op(total, item) if has_total else item, True
            items[i // TILE.width, i % TILE.width] = before if EXCLUSIVE else total
        tile_io.store(target, items, first, size, TILE.width)


class Scanning(NamedTuple):
    """What those kernels are built for."""

    source: Source
    op: Map
    result: Dtype
    is_exclusive: bool
    rank: int


@recipe
def scan_kernel(by_blocks: bool, scanning: Scanning, tile: Tile) -> KernelSource:
    """Return either of them."""
    source, op, result, is_exclusive, rank = scanning
    value = dtypes.scalar(op.result)
    arrays = tile_io.reader_type(source, rank, op.result), tile_io.writer_type(result, rank)
    common = *arrays, op.parameter(), dtypes.tuple_of(value, boolean)
    kernel, own = (scan_by_blocks, [int64, int64, BOARD]) if by_blocks else (scan_by_threads, [])
    parameters = *common, *own, value, is_exclusive, tile
    resident = tile.resident if by_blocks else None
    lto = not resident or rank > 1  # without which a batch would spill
    return KernelSource(kernel, parameters, tile.threads, resident, lto)
