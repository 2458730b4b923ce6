"""The kernel of `reduce_by_key` and `run_length_encode`: a segmented scan that keeps each end.

What is scanned is how many runs have begun, and the total since the last began, as in Blelloch,
"Prefix Sums and Their Applications" (1990). The head of a run writes its own key, and the total of
the run before. So that the last run has a successor, the end of the input counts as a head.
"""

import numpy as np
from numba import cuda, int32, int64, uint32

from numba_addrspace import device as nas
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.operators import Map, device
from numba_addrspace.algorithms._plan.sources import Source
from numba_addrspace.algorithms._select.compaction import COUNTS, write_out
from numba_addrspace.algorithms._tile import tile_io
from numba_addrspace.algorithms._tile.look_back import BOARD, Board, link
from numba_addrspace.algorithms._tile.tile_io import Array, Element, Function, Items, Reader, Writer
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.types.hardware import FULL_MASK, WARP_SIZE

Carry = tuple[int, Element]  # the heads so far, and the total since the last


@device
def _carry(op: Function, left: Carry, right: Carry) -> Carry:
    return left[0] + right[0], right[1] if right[0] else op(left[1], right[1])


@device
def _find_heads(items: Items, x: Reader, differ: Function, first: int) -> int:
    """Return a bit for each of a thread's blocked items that begins a run."""
    (rows, width), size = items.shape, x.shape[0]
    before = nas.warp.shuffle(items[rows - 1, width - 1][0], cuda.laneid - 1)
    if cuda.laneid == 0:
        before = tile_io.read(x, max(min(first, size) - 1, 0))[0]
    heads = uint32(first == 0)
    for i in nas.unroll(range(items.size)):
        key = items[i // width, i % width][0]
        heads, before = heads | uint32(differ(before, key)) << i, key
    present = tile_io.present_from(first, size)
    if present < items.size:
        end = uint32(1) << present if present >= 0 else uint32(0)
        heads = uint32(heads & end - uint32(1) | end) if end else end
    return heads


@device
def _reduce_last_run(items: Items, op: Function, heads: int) -> Carry:
    width, total = items.shape[1], items[0, 0][1]
    for i in nas.unroll(range(1, items.size)):
        value = items[i // width, i % width][1]
        total = value if heads >> i & 1 else op(total, value)
    return int32(cuda.popc(heads)), total


@device
def _pack_keys(keys: Array, items: Items, heads: int) -> None:
    slot, width = nas.warp.exclusive_scan(int32(cuda.popc(heads))), items.shape[1]
    for i in nas.unroll(range(items.size)):
        if heads >> i & 1:
            keys[slot] = items[i // width, i % width][0]
            slot += 1


@device
def _pack_totals(totals: Array, items: Items, op: Function, heads: int, carry: Carry) -> None:
    """Pack the total before each head. The carry is that of the earlier lanes."""
    (slot, total), width = carry, items.shape[1]
    slot = slot if cuda.laneid else 0
    for i in nas.unroll(range(items.size)):
        value = items[i // width, i % width][1]
        if heads >> i & 1:
            totals[slot], total = total, value
            slot += 1
        else:
            total = op(total, value) if i or cuda.laneid else value


def reduce_runs(
    x: Reader,
    keys_out: Writer,
    totals_out: Writer,
    count: Array,
    op: Function,
    differ: Function,
    ahead: int,
    board: Board,
    ITEM: constexpr,
    KEY: constexpr,
    VALUE: constexpr,
    CARRIES: constexpr,
    TILE: constexpr,
) -> None:
    """`look_back` cites how tiles learn their carries."""
    warps, per_warp = TILE.threads // WARP_SIZE, WARP_SIZE * TILE.rows * TILE.width
    items = nas.local.array((TILE.rows, TILE.width), ITEM)
    carries, prefixes = nas.shared.array(warps, CARRIES[0]), nas.shared.array(warps, CARRIES[1])
    warp, lane, size = tile_io.warp_index(), cuda.laneid, x.shape[0]
    keys = nas.shared.array((warps, per_warp), KEY)[warp]
    totals = nas.shared.array((warps, per_warp), VALUE)[warp]
    start = (int64(cuda.blockIdx.x) * warps + warp) * per_warp
    first, carry_on = start + lane * items.size, nas.partial(_carry, op)
    if not size:
        if cuda.threadIdx.x == 0:
            count[0] = 0
        return

    # Find the heads, and pack their keys. Only then are the values read, which spares registers.
    tile_io.load(items, x, first, size, TILE.width)
    tile_io.prefetch(items, x, start + ahead)
    heads = _find_heads(items, x, differ, first)
    _pack_keys(keys, items, heads)
    cuda.syncwarp(FULL_MASK)

    # Scan each warp's values.
    tile_io.load(items, x, first, size, TILE.width)
    up_to, whole = nas.warp.inclusive_scan(_reduce_last_run(items, op, heads), carry_on, total=True)
    if lane == 0:
        carries[warp] = whole

    # Pack the totals. Only the one before the warp's first head lacks what earlier warps have.
    before = nas.warp.shuffle(up_to, lane - 1)
    _pack_totals(totals, items, op, heads, before)
    cuda.syncthreads()

    if warp == 0:
        where, init = (0, cuda.blockIdx.x, cuda.gridDim.x), ((int64(0), whole[1]), False)
        last = link(carries, prefixes, carry_on, board, where, init)
        if cuda.blockIdx.x == cuda.gridDim.x - 1 and lane == 0:
            count[0] = last[0] - 1
    cuda.syncthreads()

    earlier, total = prefixes[warp]
    if start and whole[0] and lane == 0:
        totals[0] = total if heads & 1 else op(total, totals[0])
    cuda.syncwarp(FULL_MASK)
    has_end, is_first = int32(start <= size < start + per_warp), int32(start == 0)
    earlier = earlier if start else 0
    write_out(keys_out, earlier, keys, 0, whole[0] - has_end, 1)
    write_out(totals_out, earlier - 1 + is_first, totals, is_first, whole[0] - is_first, 1)


@recipe
def runs_kernel(source: Source, op: Map, differ: Map, result: Dtype, tile: Tile) -> KernelSource:
    """Return that kernel, for a source of keys and values."""
    key, value = source.parts[0].element, op.result
    arrays = (
        tile_io.reader_type(source, dtype=(key, value)),
        tile_io.writer_type(key),
        tile_io.writer_type(result),
        COUNTS,
    )
    carries = tuple(dtypes.scalar((np.dtype(count), value)) for count in (np.int32, np.int64))
    held = *map(dtypes.scalar, [(key, value), key, value]), carries
    parameters = *arrays, op.parameter(), differ.parameter(), int64, BOARD, *held, tile
    return KernelSource(reduce_runs, parameters, tile.threads, tile.resident)
