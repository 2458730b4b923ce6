"""`segmented_reduce`. A thread reduces a short segment, a warp a longer one, and many a long one.

The first kernel visits every segment. It cuts each long one into pieces, which it hands to the
second by writing the segment's number into a slot for each. A segment's slots start at its offset
divided by the length of a piece, so no two segments ever want the same slot.
"""

import operator
from typing import Any

import numpy as np
from numba import boolean, cuda, int32, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.flattening import flattenable
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import Reduction, ReductionOp, device
from numba_addrspace.algorithms._plan.plans import (
    Architectures,
    Plan,
    architecture,
    blocks_for,
    check_start,
    line,
    maker,
    output,
    remembered,
)
from numba_addrspace.algorithms._plan.ufuncs import Operator
from numba_addrspace.algorithms._reduce.reduce import warp_reducer
from numba_addrspace.algorithms._tile.offsets import (
    check_offsets,
    is_segment,
    offset_dtype_of,
    segment_bounds,
    take_offsets,
)
from numba_addrspace.algorithms._tile.warps import warp_index
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.cache.recipes import Source, recipe
from numba_addrspace.runtime.format.schema import Number
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types.hardware import FULL_MASK, VECTOR_BYTES, WARP_SIZE

# The columns of a slot: one more than its segment's number, and in a segment's first slot, how many
# of its pieces are done.
OWNER, DONE = range(2)
_SLOTS = dtypes.array(dtypes.INT64, 2, "C")


def _thread_reducer(op: Any, dtype: np.dtype, accumulator: np.dtype) -> Any:
    """Return a device function in which one thread reduces an array that is not empty."""
    value_of, itemsize = dtypes.scalar(accumulator), dtype.itemsize
    width = VECTOR_BYTES // itemsize

    @device
    def reduce_array(x: Any) -> Any:
        total, done, count = value_of(x[0]), 1, int32(len(x))
        if x.strides[0] == itemsize and x.ctypes.data & VECTOR_BYTES - 1 == 0:
            wide = nas.aligned(x, VECTOR_BYTES, False, rows=True)
            for first in range(0, count - width + 1, width):
                vector = nas.load(wide, first, width)
                for i in nas.unroll(range(width)):
                    total = op(total, value_of(vector[i])) if first or i else total
                done = first + width
        for i in nas.unroll(range(done, count), 4):
            total = op(total, value_of(x[i]))
        return total

    return reduce_array


@recipe
def _segments(
    reducer: ReductionOp,
    dtype: np.dtype,
    offset: np.dtype,
    result: np.dtype,
    tile: Tile,
    by_thread: int,
) -> Source:
    op, value, warps = reducer.compile(), dtypes.scalar(reducer.accumulator), tile.warps
    reduce_alone = _thread_reducer(op, dtype, reducer.accumulator)
    reduce_together = warp_reducer(op, reducer, dtype, tile)

    def reduce_segments(
        x: Any,
        offsets: Any,
        out: Any,
        slots: Any,
        shift: int,
        init: Any,
        has_init: bool,
        share: int,
    ) -> None:
        lane = cuda.laneid
        first = (int64(cuda.blockIdx.x) * warps + warp_index()) * share
        has_segment = lane < share and first + lane < len(out)
        start, length, is_valid = int64(0), int64(0), True
        if has_segment:
            start, length = segment_bounds(offsets, first + lane, len(x))
            is_valid = is_segment(offsets, first + lane, len(x))

        total = init
        if 0 < length <= by_thread:
            total = reduce_alone(x[start:][:length])

        waiting = cuda.ballot_sync(FULL_MASK, length > by_thread)
        while waiting:
            owner = int32(cuda.ffs(waiting)) - 1
            waiting ^= 1 << owner
            its_start, its_length = nas.warp.shuffle((start, length), owner)
            pieces = its_length >> shift
            if pieces:
                for piece in range(lane, pieces, WARP_SIZE):
                    slots[(its_start >> shift) + piece, OWNER] = first + owner + 1
            else:
                its_total = reduce_together(x[its_start:][:its_length])
                total = its_total if lane == owner else total

        if has_segment and length >> shift == 0:
            out[first + lane] = op(init, total) if has_init and length else total
        if not is_valid:
            raise ValueError("`offsets` must not decrease, or lie outside `x`")
        if has_segment and not (length or has_init):
            raise ValueError("a segment is empty, and `op` has no identity: give `init`")

    arrays = *map(dtypes.array, (dtype, offset, result)), _SLOTS
    return Source(
        reduce_segments, (*arrays, int32, value, boolean, int32), tile.threads, tile.resident
    )


@recipe
def _pieces(
    reducer: ReductionOp, dtype: np.dtype, offset: np.dtype, result: np.dtype, tile: Tile
) -> Source:
    op, value, warps = reducer.compile(), dtypes.scalar(reducer.accumulator), tile.warps
    reduce_piece = warp_reducer(op, reducer, dtype, tile)
    reduce_totals = warp_reducer(op, reducer, reducer.accumulator, tile._replace(width=1))

    def reduce_pieces(
        x: Any,
        offsets: Any,
        out: Any,
        slots: Any,
        shift: int,
        init: Any,
        has_init: bool,
        totals: Any,
    ) -> None:
        slot = cuda.blockIdx.x * warps + warp_index()
        if slot >= len(slots) or not slots[slot, OWNER]:
            return
        segment = slots[slot, OWNER] - 1
        start, length = segment_bounds(offsets, segment, len(x))
        first_slot, pieces = start >> shift, length >> shift

        # The last piece takes the remainder too.
        piece = slot - first_slot
        end = length if piece == pieces - 1 else piece + 1 << shift
        total = reduce_piece(x[start + (piece << shift) : start + end])

        done = int64(0)
        if cuda.laneid == 0:
            totals[slot] = total
            done = nas.atomic.add(slots, (first_slot, DONE), 1, order="acq_rel") + 1
        cuda.syncwarp(FULL_MASK)
        if nas.warp.shuffle(done, 0) == pieces:
            total = reduce_totals(totals[first_slot:][:pieces])
            if cuda.laneid == 0:
                out[segment] = op(init, total) if has_init else total

    arrays = *map(dtypes.array, (dtype, offset, result)), _SLOTS
    totals = dtypes.array(reducer.accumulator, layout="C")
    return Source(
        reduce_pieces, (*arrays, int32, value, boolean, totals), tile.threads, tile.resident
    )


@storable("segmented_reduce")
class SegmentedReduce(Plan):
    """`plan(x, offsets, *, out=None, stream=None)`"""

    dtype: np.dtype
    offset_dtype: np.dtype
    result_dtype: np.dtype
    _accumulator: np.dtype
    _init: Number | None
    _segments: Kernel
    _pieces: Kernel

    _names = "x", "offsets", "out"

    def __post_init__(self) -> None:
        check_start(self._init, self._accumulator)

    def __call__(self, x: Any, offsets: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (x, offsets, out))[-1]

    def _queue(self, call: Call, x: Any, offsets: Any, out: Any) -> None:
        items = line("x", call.reads("x", x, self.dtype))
        bounds = take_offsets(call, offsets, self.offset_dtype)
        target = output(call, "out", out, self.result_dtype, (bounds.size - 1,))

        if segments := target.size:
            piece = max(tuning.SEGMENT_PIECE, blocks_for(items.size, tuning.SEGMENT_PIECES))
            shift, init = (piece - 1).bit_length(), self._init
            slots = call.scratch(dtypes.INT64, (items.size >> shift, 2), zeroed=True)
            start = (0, False) if init is None else (init, True)
            common = items, bounds, target, slots, shift, *start
            share, warps = _share(items.size, segments), self._segments.threads // WARP_SIZE
            call.launch(self._segments, blocks_for(segments, share * warps), *common, share)
            if pieces := slots.shape[0]:
                totals = call.scratch(self._accumulator, (pieces,))
                call.launch(self._pieces, blocks_for(pieces, warps), *common, totals)


def _share(elements: int, segments: int) -> int:
    """Return how many segments a warp takes. It reduces the longer ones one after another."""
    if elements <= segments * tuning.SEGMENT_BY_THREAD:
        return WARP_SIZE
    return min(WARP_SIZE, tuning.SEGMENT_WORK * segments // elements or 1)


@maker
def make_segmented_reduce(
    dtype: Any,
    op: Operator = operator.add,
    *,
    init: Any = None,
    offset_dtype: Any = np.int64,
    cc: Architectures = None,
) -> SegmentedReduce:
    """Compile `segmented_reduce` for arrays of `dtype`."""
    dtype, offset, cc = dtypes.checked(dtype), offset_dtype_of(offset_dtype), architecture(cc)
    reducer, result, _ = reduction = Reduction.of(op, dtype)
    start, tile = reduction.start(init), tuning.segmented_reduce(dtype)
    common = reducer, dtype, offset, result, tile
    kernels = _segments(cc, *common, tuning.SEGMENT_BY_THREAD), _pieces(cc, *common)
    return SegmentedReduce(dtype, offset, result, reducer.accumulator, start, *kernels)


def segmented_reduce(
    x: Any,
    offsets: Any,
    op: Operator = operator.add,
    *,
    init: Any = None,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """Return `reduce` of `x[offsets[i] : offsets[i + 1]]` for each `i`. It waits to check them."""
    x, dtype, cc = flattenable("x", x, stream)
    needs_elements = Reduction.of(op, dtype).start(init) is None
    offset = check_offsets("x", x, offsets, stream, allow_empty=not needs_elements)
    ready = remembered(make_segmented_reduce, dtype, op, init=init, offset_dtype=offset, cc=cc)
    return ready(x, offsets, out=out, stream=stream)
