"""`segmented_sort`: a merge sort that shares out elements, so the segments' lengths do not matter.

Its first kernel finds the segments at the edges of each tile, and checks the offsets.
`merge_kernels` has the others.
"""

import operator
from typing import Any

import numpy as np
from numba import cuda, int32, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._plan.plans import Architectures, architecture, blocks_for, maker
from numba_addrspace.algorithms._sort.merge_kernels import (
    COUNTS,
    FIRST_OFFSET,
    LEVELS,
    PLANNING_THREADS,
    SEGMENT_END,
    SEGMENT_START,
    TABLE,
    TILE_COLUMNS,
    pair_around,
)
from numba_addrspace.algorithms._sort.merge_sort import Merger
from numba_addrspace.algorithms._sort.sorting import Elements, Sort, direction, one_shot
from numba_addrspace.algorithms._tile.offsets import (
    check_offsets,
    first_offset_from,
    is_segment,
    offset_dtype_of,
    take_offsets,
)
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.cache.recipes import Source, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable

_CHECKED = 8  # segments for each thread


@device
def _segment_across(offsets: Any, edge: int, size: int) -> tuple[int, int, int]:
    """Return the first offset that is not before `edge`, and the segment on both sides of that.

    If there is none, the segment starts and ends at the edge.
    """
    i = first_offset_from(offsets, edge)
    if 0 < i < len(offsets) and edge < min(int64(offsets[i]), size):
        return i, int64(offsets[i - 1]), min(int64(offsets[i]), size)
    return i, edge, edge


@recipe
def _kernel(dtype: np.dtype, per_run: int, per_tile: int) -> Source:
    @device
    def describe_tile(thread: int, offsets: Any, size: int, tiles: Any, levels: int) -> None:
        tile, is_end = thread >> 1, thread & 1
        first_offset, start, stop = _segment_across(offsets, (tile + is_end) * per_tile, size)
        stop = nas.warp.shuffle(stop, cuda.laneid + 1)
        if is_end or tile >= len(tiles):
            return

        with_jobs = int64(0)
        for level in nas.unroll(range(levels), 1):
            _, middle = pair_around(tile * per_tile, int64(per_run) << level)
            with_jobs |= int64(start < middle < min(stop, size)) << level
        row = tiles[tile]
        row[LEVELS], row[FIRST_OFFSET] = with_jobs, first_offset
        row[SEGMENT_START], row[SEGMENT_END] = start, stop

    def locate(offsets: Any, size: int, tiles: Any, counts: Any, levels: int) -> None:
        thread = int64(cuda.blockIdx.x) * PLANNING_THREADS + cuda.threadIdx.x
        if thread < levels:
            counts[thread] = 0
        if (thread - cuda.laneid) >> 1 < len(tiles):
            describe_tile(thread, offsets, size, tiles, levels)

        are_valid = True
        for segment in nas.unroll(range(thread, len(offsets) - 1, cuda.gridsize(1)), _CHECKED):
            are_valid &= is_segment(offsets, segment, size)
        if not are_valid:
            raise ValueError("`offsets` must not decrease, or lie outside `keys`")

    parameters = dtypes.array(dtype), int64, TABLE, COUNTS, int32
    return Source(locate, parameters, PLANNING_THREADS, lto=False)


@storable("segmented_sort")
class SegmentedSort(Sort):
    """`plan(keys, offsets, values=None, *, out=None, stream=None)`"""

    offset_dtype: np.dtype
    _locate: Kernel
    _merger: Merger

    _others = ("offsets",)

    def __call__(
        self, keys: Any, offsets: Any, values: Any = None, *, out: Any = None, stream: Any = None
    ) -> Any:
        return self._sort(stream, keys, values, out, offsets)

    def _queue(self, call: Call, *arrays: Any) -> None:
        offsets = take_offsets(call, arrays[-1], self.offset_dtype)
        source, target = self._take(call, arrays)
        if target.overlaps(offsets):
            raise ValueError("`out` overlaps `offsets`: they must be apart")
        size, merger = source.keys.size, self._merger
        count, levels = blocks_for(size, merger.shape.per_tile), merger.levels(size or 1)
        tiles = call.scratch(dtypes.INT64, (count, TILE_COLUMNS))
        counts = call.scratch(dtypes.INT64, (levels,))
        blocks = blocks_for(
            max(2 * count, blocks_for(offsets.size, _CHECKED)), self._locate.threads
        )
        call.launch(self._locate, blocks, offsets, size, tiles, counts, levels)
        if size:
            merger.queue(call, source, target, offsets, tiles, counts)


@maker
def make_segmented_sort(
    key_dtype: Any,
    value_dtype: Any = None,
    *,
    descending: bool = False,
    offset_dtype: Any = np.int64,
    cc: Architectures = None,
) -> SegmentedSort:
    """Compile `segmented_sort` for arrays of these dtypes."""
    elements, offset = Elements.of(key_dtype, value_dtype), offset_dtype_of(offset_dtype)
    less, cc = operator.gt if direction(descending) else operator.lt, architecture(cc)
    merger = Merger.build(cc, elements, less, offset)
    locate = _kernel(cc, offset, merger.shape.per_run, merger.shape.per_tile)
    return SegmentedSort(elements.key, elements.value, offset, locate, merger)


def segmented_sort(
    keys: Any,
    offsets: Any,
    values: Any = None,
    *,
    descending: bool = False,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """Sort each `keys[offsets[i] : offsets[i + 1]]` stably. It waits to check the offsets."""
    offset = check_offsets("keys", keys, offsets, stream, allow_empty=True)
    options = {"descending": descending, "offset_dtype": offset}
    ready, keys, values = one_shot(make_segmented_sort, keys, values, stream, **options)
    return ready(keys, offsets, values, out=out, stream=stream)
