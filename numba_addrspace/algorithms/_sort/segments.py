"""Where the segments of a merge sort lie among its runs and tiles."""

from typing import Any

from numba import cuda, int32, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._tile.offsets import first_offset_from, segment_bounds
from numba_addrspace.algorithms._tile.tile_io import Array, Reader, read
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.types.hardware import FULL_MASK, WARP_SIZE

# The columns of a table with a row for each tile: the levels where it has a job, as bits; the start
# of the segment at its start; the end of that at its end; and the range of the offsets within it.
LEVELS, SEGMENT_START, SEGMENT_END, FIRST_OFFSET, NEXT_OFFSET = range(TILE_COLUMNS := 5)
THREADS = 128  # of a kernel that has two for each tile
CHECKED = 8  # segments for each of those
_SEARCH_FROM = 16  # offsets for each element, at which reading all takes as long as searching


@device
def pair_around(position: int, run: int) -> tuple[int, int]:
    """Return the start and the middle of the two runs of that length which a position is in."""
    start = position - position % (2 * run)
    return start, start + run


@device
def find_run(offsets: Reader, first: int, stop: int) -> tuple[Any, Any]:
    """Return the range of the offsets from `first` to `stop`, and where their segments lie.

    A warp searches for each end, in 32 places at a time. It ends with a barrier.
    """
    found, end = nas.shared.array((2, 2), int64), cuda.threadIdx.x // WARP_SIZE
    if end < 2:
        edge, low, high = stop if end else first, int64(0), offsets.shape[0]
        while low < high:
            step = (high - low - 1) // WARP_SIZE + 1
            i = low + (cuda.laneid + 1) * step - 1
            is_before = i < high and read(offsets, i) < edge
            low += int64(cuda.popc(cuda.ballot_sync(FULL_MASK, is_before))) * step
            high = min(high, low + step - 1)
        if cuda.laneid == 0:
            found[0, end] = low
            found[1, end] = max(read(offsets, low), edge) if 0 < low < offsets.shape[0] else edge
    cuda.syncthreads()
    return (found[0, 0], found[0, 1]), (found[1, 0], found[1, 1])


@device
def mark_heads(
    heads: Array, offsets: Reader, near: Any, first: int, count: int, BLOCK: constexpr
) -> None:
    """Mark where segments start in a run. An element that is in none is one by itself."""
    start, stop = read(offsets, 0) - first, read(offsets, offsets.shape[0] - 1) - first
    low, high = near
    # If there are very many offsets here, most are of empty segments. Then search them.
    if start > 0 or stop < count or high - low > _SEARCH_FROM * len(heads):
        for i in nas.unroll(range(cuda.threadIdx.x, count, BLOCK), 1):
            n = first_offset_from(offsets, first + i, low, high)
            is_start = n < high and read(offsets, n) == first + i
            heads[i] = is_start or i < start or i >= stop
        return
    nas.block.fill(heads, 0)
    for k in nas.unroll(range(cuda.threadIdx.x, int32(max(high - low, 0)), BLOCK), 4):
        at = read(offsets, low + k) - first
        is_new = (k == 0) | (read(offsets, low + max(k - 1, 0)) - first != at)
        if (at >= 0) & (at < count) & is_new:
            heads[at] = 1


@device
def _segment_across(offsets: Reader, edge: int, size: int) -> tuple[int, int, int]:
    """Return the index of the first offset from `edge` on, and the segment on both sides of that.

    If there is no such segment, it starts and ends there.
    """
    i = first_offset_from(offsets, edge, 0, offsets.shape[0])
    if 0 < i < offsets.shape[0] and edge < min(read(offsets, i), size):
        return i, read(offsets, i - 1), min(read(offsets, i), size)
    return i, edge, edge


def locate(
    offsets: Reader, size: int, tiles: Array, counts: Array, levels: int, SHAPE: constexpr
) -> None:
    """Fill in the table of tiles, clear the counts of jobs, and check the offsets."""
    thread = int64(cuda.blockIdx.x) * THREADS + cuda.threadIdx.x
    tile, is_end = thread >> 1, thread & 1
    if thread < len(counts):
        counts[thread] = 0
    if (thread - cuda.laneid) >> 1 < len(tiles):
        low, start, stop = _segment_across(offsets, (tile + is_end) * SHAPE.per_tile, size)
        (high, stop), with_jobs = nas.warp.shuffle((low, stop), cuda.laneid + 1), int64(0)
        if tile < len(tiles) and not is_end:
            for level in nas.unroll(range(levels), 1):
                _, middle = pair_around(tile * SHAPE.per_tile, int64(SHAPE.per_run) << level)
                with_jobs |= int64(start < middle < min(stop, size)) << level
            row = tiles[tile]
            row[LEVELS], row[SEGMENT_START], row[SEGMENT_END] = with_jobs, start, stop
            row[FIRST_OFFSET], row[NEXT_OFFSET] = low, high

    are_valid = True
    for segment in nas.unroll(range(thread, offsets.shape[0] - 1, cuda.gridsize(1)), CHECKED):
        are_valid &= segment_bounds(offsets, segment, size)[2]
    if not are_valid:
        raise ValueError("`offsets` must not decrease, or lie outside `keys`")
